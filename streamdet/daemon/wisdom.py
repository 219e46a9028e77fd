"""Keeping FFTW's wisdom between runs. It only saves time, so no failure here stops the daemon."""

import os
from contextlib import suppress
from pathlib import Path

from streamdet.daemon.logs import log
from streamdet.detection.plans import export_wisdom, import_wisdom


def load_wisdom(path: Path) -> None:
    with suppress(OSError):
        import_wisdom(path.read_bytes())


def save_wisdom(path: Path) -> None:
    draft = path.with_name(f"{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(export_wisdom())
        draft.replace(path)
    except OSError as error:
        log.warning("cannot keep FFTW wisdom in %s (%s); set `wisdom`", path, error.strerror)
        with suppress(OSError):
            draft.unlink()
