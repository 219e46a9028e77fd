"""A worker's own process, and the parent's hold on it. They exchange plain bytes over pipes."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Collection
from multiprocessing import Pipe
from multiprocessing.connection import Connection

import msgpack

from streamdet.errors import InputError
from streamdet.processing.processor import Findings
from streamdet.wire.frames import Frame, Part
from streamdet.workers import messages
from streamdet.workers.protocol import WorkerLost
from streamdet.workers.remote import RemoteWorker
from streamdet.workers.spawn import spawn


class Child:
    """Frames and loading have a pipe each, so that one thread may load while another processes."""

    def __init__(self) -> None:
        self._banks: set[str] = set()
        (self._frames, frames), (self._loads, loads) = Pipe(), Pipe()
        with frames, loads:
            ends = frames.fileno(), loads.fileno()
            # In a group of its own: Ctrl-C is for the parent, which may have frames to finish.
            self._process = spawn(__name__, *ends, pass_fds=ends, process_group=0)

    @property
    def end(self) -> str | None:
        """How the process ended, if it has."""
        if (status := self._process.poll()) is None:
            return None
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return f"a worker's process ended ({how})"

    def load(self, stored: Collection[messages.StoredSettings]) -> None:
        manifest, hashes, new = messages.pack_manifest(stored, self._banks)
        banks = msgpack.packb([bank.to_bytes() for bank in new])
        if failure := self._ask(self._loads, manifest, banks):
            raise InputError(f"a worker's process cannot load the banks: {failure.decode()}")
        self._banks = hashes

    def process(self, key: bytes, frame: Frame) -> Findings:
        sent_at = time.monotonic()
        reply = self._ask(self._frames, *messages.pack_frame(key, frame))
        return messages.unpack_findings(reply, sent_at)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _ask(self, pipe: Connection, header: bytes, body: Part) -> bytes:
        try:
            pipe.send_bytes(header)
            pipe.send_bytes(body)
            return pipe.recv_bytes()
        except (EOFError, OSError):
            self.kill()
            raise WorkerLost(self.end) from None


def _serve(descriptor: int, answer: Callable[[bytes, bytes], bytes]) -> None:
    """The process ends when either pipe closes, as both do if the parent dies."""
    pipe = Connection(descriptor)
    try:
        while True:
            pipe.send_bytes(answer(pipe.recv_bytes(), pipe.recv_bytes()))
    finally:
        os._exit(1)


def _main(frames: int, loads: int) -> None:
    for number in (signal.SIGHUP, signal.SIGTERM):  # which a supervisor may send to every process
        signal.signal(number, signal.SIG_IGN)
    worker = RemoteWorker()

    def load(manifest: bytes, banks: bytes) -> bytes:
        try:
            worker.load(manifest, *msgpack.unpackb(banks))
        except Exception as error:
            return ascii(error).encode()
        return b""

    threading.Thread(target=_serve, args=(loads, load)).start()
    _serve(frames, worker.process)


if __name__ == "__main__":
    _main(*map(int, sys.argv[1:]))
