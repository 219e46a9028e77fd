"""The first search on a machine compiles on two cores.

numba compiles on one thread. So once this process finds a kernel missing from the cache, a second
one starts on the kernels that a frame needs last, and leaves them there. It only saves time.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgpack
from numba.core import event

from streamdet.bank import Bank
from streamdet.cores import usable_cores
from streamdet.detection.search import GroupSearch
from streamdet.workers.spawn import spawn

_COMPILING = "numba:compile"


class SecondCompiler(event.Listener):
    """Starts at most once, and only until it is closed."""

    def __init__(self, banks: Iterable[Bank]) -> None:
        self._banks = list(banks) if usable_cores() > 1 else []
        self._process: subprocess.Popen | None = None
        event.register(_COMPILING, self)

    def on_start(self, event: Any) -> None:
        banks, self._banks = self._banks, []
        if banks:
            with suppress(OSError), tempfile.TemporaryFile() as file:
                msgpack.pack([bank.to_bytes() for bank in banks], file)
                file.seek(0)
                self._process = spawn(__name__, stdin=file)

    def on_end(self, event: Any) -> None:
        pass

    def close(self) -> None:
        self._banks = []
        with suppress(ValueError):  # closed already
            event.unregister(_COMPILING, self)
        if self._process:
            self._process.kill()
            self._process.wait()


if __name__ == "__main__":
    for data in msgpack.unpack(sys.stdin.buffer):
        for group in Bank.from_bytes(data).groups:
            GroupSearch(group).compile_from_the_end()
