"""Real Ray clusters, in a network namespace that has nothing but loopback.

Tests and the benchmark share it. Making a namespace takes root, or `unshare -rn COMMAND`.
"""

import ctypes
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from streamdet.workers.ray.connection import private_settings
from tests.daemon.harness import free_port, wait_until

_CLONE_NEWNET = 0x40000000
# The `ray` command. Joining a cluster needs this setting on, but any other process that has it on
# finds its own address by looking up the route to a public DNS server. So does the command itself
# if it is given 127.0.0.1, which is why the nodes have the loopback addresses after that one.
_RAY = """
import os, sys
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0" if "--head" in sys.argv else "1"
from ray.scripts.scripts import main
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
main()
"""


@contextmanager
def own_network():
    """Move this thread, and what it starts, into an empty network. Raises OSError if it cannot."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as outside:
        if libc.unshare(_CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(outside.fileno(), _CLONE_NEWNET) == 0


class Node:
    """One `ray start`, and every process under it."""

    def __init__(self, arguments, env, log_path):
        command = [sys.executable, "-c", _RAY, "start", "--block", *arguments]
        command += ["--object-store-memory=100000000", "--disable-usage-stats"]
        command += ["--min-worker-port=0", "--max-worker-port=0"]  # nodes share the machine
        with log_path.open("wb") as log:
            self._process = psutil.Popen(
                command, env=os.environ | env | {"PYTHONUNBUFFERED": "1"}, stdout=log, stderr=log
            )
        self._log_path = log_path

    def wait_started(self):
        def started():
            assert self.running, self._log_path.read_text()
            return "Ray runtime started" in self._log_path.read_text()

        wait_until(started, "ray start")

    @property
    def running(self):
        return self._process.poll() is None

    def processes(self):
        return [self._process, *self._process.children(recursive=True)] if self.running else []

    def workers(self):
        found = []
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                found += [process] * process.name().startswith("ray::Worker")
        return found

    def signal(self, number):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def kill(self):
        self.signal(signal.SIGSTOP)  # so that none can start another, or say goodbye
        self.signal(signal.SIGKILL)
        self._process.wait()


class Cluster:
    """A head with `cpus` CPUs. Programs that use it need `env`. Make it inside `own_network`."""

    def __init__(self, cpus=1):
        self._folder = TemporaryDirectory(prefix="ray")  # short, as it holds Unix sockets
        self.folder = Path(self._folder.name)
        port = free_port()
        self.address = f"127.0.0.2:{port}"
        self.env = private_settings(self.folder)
        # Or the head would take 20 s to give up a killed node.
        self.env |= {"RAY_health_check_initial_delay_ms": "0", "RAY_health_check_period_ms": "300"}
        self.nodes = []
        try:
            self._start("--head", f"--port={port}", "--include-dashboard=false", cpus=cpus)
        except BaseException:
            self.close()
            raise

    def add_node(self, cpus=1):
        return self._start(f"--address={self.address}", cpus=cpus)

    def _start(self, *arguments, cpus):
        log_path = self.folder / f"node-{len(self.nodes)}.log"
        own = f"--num-cpus={cpus}", f"--node-ip-address=127.0.0.{2 + len(self.nodes)}"
        self.nodes.append(node := Node([*arguments, *own], self.env, log_path))
        node.wait_started()
        return node

    def close(self):
        for node in reversed(self.nodes):
            node.kill()
        self._folder.cleanup()
