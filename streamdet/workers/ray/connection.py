"""Joining a Ray cluster, or starting a private one that stays on loopback."""

import logging
import os
import re
import secrets
import site
import socket
import sys
import threading
from contextlib import ExitStack, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from streamdet.errors import InputError

# Ray reads these as it is imported. The user's own values win.
_DRIVER_SETTINGS = {
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # it reports SIGTERM as a crash
    # A call to a dead worker otherwise waits a second for the cause, and its stream with it.
    "RAY_timeout_ms_task_wait_for_death_info": "0",
    "RAY_NUM_REDIS_GET_RETRIES": "5",  # some seconds each, when the head is not there
}


def check_ray_address(address: str) -> str:
    found = re.fullmatch(r"auto|local|(\[[0-9a-fA-F:.]+\]|[\w.-]+):(\d{1,5})", address)
    if not found or int(found[2] or 0) > 65535:
        raise InputError(
            f"{address!r} is not 'auto', 'local' or the head's address, like 10.0.0.5:6379"
        )
    if find_spec("ray") is None:
        raise InputError("Ray is not installed; install streamdet with its `ray` extra")
    return address


def private_settings(home: Path) -> dict[str, str]:
    """The environment in which Ray's processes listen on loopback and contact nobody.

    Turning usage reporting off is not enough: a head still asks the cloud metadata addresses
    where it runs, unless its home has a cluster file, and `ray start` reports the refusal.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "HOME": str(home),
        "RAY_TMPDIR": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "nowhere",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on every system, 0 means loopback only
        # Whoever reaches Ray's ports can run code as us, and loopback is open to every local user.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
    }


def connect(address: str, local_cpus: int) -> ExitStack:
    """Attach this process to the cluster. Closing the result leaves it, which ends our workers.

    `local_cpus` is the size of a "local" cluster.
    """
    check_ray_address(address)
    for name, value in _DRIVER_SETTINGS.items():
        os.environ.setdefault(name, value)
    with ExitStack() as stack:
        # Ray prints news of the cluster there, whatever it is told, and results must stand alone.
        stack.enter_context(redirect_stdout(sys.stderr))
        try:
            if address == "local":
                home = TemporaryDirectory(prefix="streamdet-", ignore_cleanup_errors=True)
                _start_private(Path(stack.enter_context(home)), local_cpus)
            else:
                _join(address)
        except (OSError, RuntimeError, ValueError) as error:
            advice = "\nHas this machine joined it? Run: ray start --address HEAD:6379 --num-cpus 0"
            raise InputError(
                f"cannot use the Ray cluster at {address!r}: {error}{advice * (address != 'local')}"
            ) from error
        stack.callback(_leave)
        return stack.pop_all()


def _join(address: str) -> None:
    if address != "auto":  # Ray would go on trying a wrong address for minutes
        host, _, port = address.rpartition(":")
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    _init(address)


def _start_private(home: Path, cpus: int) -> None:
    own_home = os.path.expanduser("~")
    os.environ.update(private_settings(home))
    try:
        _init("local", num_cpus=cpus, include_dashboard=False)
    finally:
        os.environ["HOME"] = own_home


def _init(address: str, **options: Any) -> None:
    import ray

    ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)


def _leave() -> None:
    import ray

    leaving = threading.Thread(target=ray.shutdown, daemon=True)
    leaving.start()
    leaving.join(10)  # the head may be gone
