"""The demo's daemon: the real one, in a child process that cannot outlive its parent."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from streamdet.bank import Bank

_CONFIG = """
[banks.demo]
path = "demo.npz"

[[inputs]]
name = "simulator"
connect = "{frames}"
tracking = true

[output]
bind = "tcp://127.0.0.1:*"

[http]
listen = "127.0.0.1:0"
token_file = "token"

[log]
format = "json"
"""


@dataclass(frozen=True, slots=True)
class RunningDaemon:
    process: "subprocess.Popen[str]"
    results_address: str
    page_url: str


@contextmanager
def running_daemon(bank: Bank, frames_address: str) -> Iterator[RunningDaemon]:
    """Start a daemon on free ports and wait until it is ready."""
    with TemporaryDirectory(prefix="streamdet-demo-") as folder:
        bank.save(Path(folder, "demo.npz"))
        config = Path(folder, "demo.toml")
        config.write_text(_CONFIG.format(frames=frames_address))
        # In a session of its own, so that Ctrl-C stops the sensor first and no frame is lost.
        process = subprocess.Popen(
            [sys.executable, "-m", __name__, config],
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        assert process.stdin and process.stderr
        try:
            entries = _log_entries(process.stderr)
            told: dict[str, str] = {}
            for entry in entries:
                told |= entry
                if "output" in told:
                    break
            else:
                raise ChildProcessError("the daemon did not start")
            threading.Thread(target=lambda: all(entries), daemon=True).start()
            yield RunningDaemon(process, told["output"], told["page"])
        finally:
            process.stdin.close()
            process.wait()


def _log_entries(lines: IO[str]) -> Iterator[dict[str, str]]:
    """Yield each entry of the daemon's log, and pass on whatever tells of trouble."""
    with lines:
        for line in lines:
            entry = json.loads(line) if line.startswith("{") else {"message": line.rstrip()}
            if entry.get("level") != "info":
                print(f"daemon: {entry['message']}", file=sys.stderr)
            yield entry


def _stop_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns when the parent closes the pipe, or dies
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    from streamdet.daemon.main import serve

    threading.Thread(target=_stop_with_parent, daemon=True).start()
    serve(Path(sys.argv[1]))
