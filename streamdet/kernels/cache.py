"""Keeps compiled kernels between runs. It only saves time, so no fault in it stops a run.

numba's own cache watches a kernel's file alone, and so would run old callees after an upgrade or
an edit. This one watches all of the package's source that the kernel's module imports.
"""

import hashlib
import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock
from numba.core import config
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

_PATIENCE_S = 20
_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (streamdet[\w.]*) import (\([^)]*|.*)", re.M)


def cached(dispatcher: Any) -> Any:
    try:
        dispatcher._cache = _Cache(dispatcher.py_func)
    except (RuntimeError, OSError):  # numba found no folder that it may write
        _say_uncached()
        return dispatcher
    load_or_compile = dispatcher.compile

    def in_turn(signature: Any) -> Any:
        with global_compiler_lock, dispatcher._cache.turn():
            return load_or_compile(signature)

    dispatcher.compile = in_turn
    return dispatcher


class _Cache(FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        sources = _fingerprint(Path(function.__code__.co_filename))
        checked = "-checked" * bool(config.BOUNDSCHECK)  # type: ignore[attr-defined]
        name = self._impl.filename_base + checked
        self._cache_file = IndexDataCacheFile(self._cache_path, name, sources)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Wait for any other process that is compiling this kernel, rather than repeat its work."""
        with ExitStack() as stack:
            with suppress(OSError):  # it cannot be made, or the time is up
                stack.enter_context(FileLock(f"{self._cache_file._index_path}.lock", _PATIENCE_S))
            yield

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Compiled code needs only the allocator. numba would import its whole compiler too.
        rtsys.initialize(target_context)
        try:
            return self._load_overload(sig, target_context)
        except Exception:  # a damaged file can raise anything
            self._forget()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception:
            self._forget()  # or the index would name a file that holds older code
            _say_uncached()

    def _forget(self) -> None:
        with suppress(OSError):
            Path(self._cache_file._index_path).unlink()


@cache
def _fingerprint(module: Path) -> str:
    found, waiting = {}, [module]
    while waiting:
        if (path := waiting.pop()) not in found:
            found[path], imports = _read(path)
            waiting += imports
    return hashlib.sha256(b"".join(sorted(found.values()))).hexdigest()


@cache
def _read(module: Path) -> tuple[bytes, list[Path]]:
    """A module's digest, and the files of the package that it imports."""
    source, imports = module.read_bytes(), []
    for origin, names in _IMPORT.findall(source):
        base = _ROOT.joinpath(*origin.decode().split("."))
        imports += [base.with_suffix(".py"), base / "__init__.py"]
        imports += [base / f"{name.decode()}.py" for name in re.findall(rb"\w+", names)]
    return hashlib.sha256(source).digest(), [path for path in imports if path.is_file()]


@cache
def _say_uncached() -> None:
    logging.getLogger("streamdet").warning(
        "cannot keep the compiled kernels, so every start will compile them again; "
        "set NUMBA_CACHE_DIR to a folder that is writable and has room"
    )
