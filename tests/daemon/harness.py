"""Runs the real program on free ports. Tests and benchmarks share it.

    with RunningDaemon(folder, bank_path) as daemon:
        frames, results = daemon.publisher(), daemon.subscriber()
        frames.send(pixels)
        (result,) = receive(results, 1)
        assert daemon.metric("frames_processed_total", source="camera") == 1

The `start_daemon` fixture in conftest.py does the same, and cleans up after a failure.
"""

import copy
import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

import zmq
from prometheus_client.parser import text_string_to_metric_families

from streamdet.client import FramePublisher, ResultSubscriber

ROOT = Path(__file__).resolve().parents[2]
DEADLINE_S = 120  # only ever reached by a failure; a first start compiles the detector
_HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_used_ports = set()


def free_port():
    """A port below the kernel's ephemeral range, so that no outgoing connection can take it."""
    while True:
        port = random.SystemRandom().randrange(15000, 32000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            if port not in _used_ports:
                _used_ports.add(port)
                return port


def free_address():
    return f"tcp://127.0.0.1:{free_port()}"


def wait_until(condition, what="the condition", deadline_s=DEADLINE_S):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + deadline_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)
    return value


def receive(subscriber, count):
    results = []
    while len(results) < count:
        result = subscriber.receive(DEADLINE_S / 4)
        assert result is not None, f"only {len(results)} of {count} results came"
        results.append(result)
    return results


def to_toml(table):
    def text(value):
        if isinstance(value, dict):
            pairs = (f"{text(k)} = {text(v)}" for k, v in value.items() if v is not None)
            return f"{{{', '.join(pairs)}}}"
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(text, value))}]"
        return json.dumps(str(value) if isinstance(value, Path) else value, ensure_ascii=False)

    return "".join(f"{key} = {text(value)}\n" for key, value in table.items() if value is not None)


def make_input(name="camera", **settings):
    """An input on a free address. Unless told otherwise, a slow machine makes no frame stale."""
    address = {} if settings.keys() & {"bind", "connect"} else {"connect": free_address()}
    return {"name": name, "max_age_s": 600, **address, **settings}


class RunningDaemon:
    """`streamdet run` on a config made of `bank_path`, `inputs` and any other top-level keys.

    `module` may be "tests.daemon.faulty". `arguments` replaces the config's path on the command
    line. To reload, change `config` and call `reload`.
    """

    def __init__(
        self,
        folder,
        bank_path,
        inputs=({},),
        *,
        module="streamdet",
        arguments=None,
        env=None,
        wait=True,
        **settings,
    ):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.config = {
            "workers": 2,
            "wisdom": Path(bank_path).absolute().with_suffix(".wisdom"),
            "banks": {"shapes": {"path": Path(bank_path).absolute()}},
            "inputs": [make_input(**entry) for entry in inputs],
            "log": {"format": "json"},
            **copy.deepcopy(settings),
        }
        output = self.config.setdefault("output", {})
        if "connect" not in output:
            output.setdefault("bind", free_address())
        listen = self.config.setdefault("http", {}).setdefault("listen", f"127.0.0.1:{free_port()}")
        self.url = f"http://127.0.0.1:{listen.rpartition(':')[2]}"
        self.config_path = self.folder / "streamdet.toml"
        self.log_path = self.folder / "streamdet.log"
        self.config_path.write_text(to_toml(self.config))
        self._clients = ExitStack()
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", module, "run", *map(str, arguments or [self.config_path])],
                cwd=ROOT,
                env=os.environ | {"XDG_CACHE_HOME": str(self.folder)} | (env or {}),
                stderr=log,
            )
        try:
            if wait:
                self.wait_ready()
        except BaseException:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._clients.close()
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Send SIGTERM, and return the exit status."""
        self.process.terminate()
        return self.process.wait(DEADLINE_S)

    @property
    def log(self):
        return self.log_path.read_text()

    def log_records(self):
        return [json.loads(line) for line in self.log.splitlines() if line.startswith("{")]

    @property
    def page_url(self):
        """The live page's link, as the log gives it."""
        return next(record["page"] for record in self.log_records() if "page" in record)

    def get(self, path):
        """The status and body of an HTTP request. The status is None if nothing listens."""
        try:
            with _HTTP.open(self.url + path, timeout=DEADLINE_S) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()
        except OSError:
            return None, ""

    def wait_for(self, condition, what="the condition"):
        def met():
            assert self.process.poll() is None, f"exit {self.process.returncode}:\n{self.log}"
            return condition()

        return wait_until(met, what)

    def wait_ready(self):
        self.wait_for(lambda: self.get("/readyz")[0] == 200, "readiness")

    def samples(self):
        status, text = self.get("/metrics")
        assert status == 200, self.log
        return [s for family in text_string_to_metric_families(text) for s in family.samples]

    def metric(self, name, **labels):
        """The sum of `streamdet_NAME` over the series with these labels; None if there is none."""
        lines = [
            x for x in self.get("/metrics")[1].split("\n") if x.startswith(f"streamdet_{name}")
        ]
        values = [
            sample.value
            for family in text_string_to_metric_families("\n".join(lines))
            for sample in family.samples
            if sample.name == f"streamdet_{name}" and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def wait_metric(self, name, value, **labels):
        """Wait for a metric to reach `value`, and check that it has not passed it."""
        self.wait_for(lambda: (self.metric(name, **labels) or 0) >= value, f"{name} = {value}")
        assert self.metric(name, **labels) == value

    def accounts(self, received):
        """Wait for rest after `received` messages. Returns processed, and dropped by reason."""
        self.wait_metric("frames_received_total", received)
        self.wait_for(lambda: self.metric("queue_length") == self.metric("frames_in_flight") == 0)
        dropped = {}
        for sample in self.samples():
            if sample.name == "streamdet_frames_dropped_total" and sample.value:
                reason = sample.labels["reason"]
                dropped[reason] = dropped.get(reason, 0) + sample.value
        processed = self.metric("frames_processed_total")
        assert received == processed + sum(dropped.values())
        return processed, dropped

    def reload(self, text=None):
        """Write `config`, or else `text`, and reload. Returns whether the daemon took it."""
        self.config_path.write_text(to_toml(self.config) if text is None else text)
        before = self.metric("config_reloads_total")
        self.process.send_signal(signal.SIGHUP)
        self.wait_metric("config_reloads_total", before + 1)
        return self.metric("config_last_reload_successful") == 1

    def input(self, name=None):
        return next(entry for entry in self.config["inputs"] if name in (None, entry["name"]))

    def address(self, name=None):
        entry = self.input(name)
        return entry.get("bind") or entry["connect"]

    def publisher(self, input=None, *, wait=True, **options):
        """A FramePublisher that the input, by default the first, is listening to."""
        entry = self.input(input)
        kind = "push" if entry.get("socket") == "pull" else "pub"
        options.setdefault("backlog", 1000)  # so that a loaded machine loses no frame on the way
        client = FramePublisher(
            self.address(input), socket=kind, bind="bind" not in entry, **options
        )
        self._clients.callback(client.close, 0)
        assert not wait or client.wait_for_peer(DEADLINE_S), self.log
        return client

    def subscriber(self, *, wait=True, **options):
        """A ResultSubscriber that will get every result from now on."""
        output = self.config["output"]
        kind = "pull" if output.get("socket") == "push" else "sub"
        before = self.metric("output_peers")
        address = output.get("bind") or output["connect"]
        client = ResultSubscriber(address, socket=kind, bind="bind" not in output, **options)
        self._clients.callback(client.close)
        if wait:
            self.wait_for(lambda: client.wait_for_peer(0) and self.metric("output_peers") > before)
        return client

    def socket(self, kind):
        """A bare ZeroMQ socket that is closed with the daemon."""
        bare = zmq.Context.instance().socket(kind)
        bare.rcvtimeo = bare.sndtimeo = 1000 * DEADLINE_S
        self._clients.callback(bare.close, 0)
        return bare
