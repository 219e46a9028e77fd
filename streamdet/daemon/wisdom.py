"""Keeping FFTW's wisdom between runs. It only saves time, so no failure here stops the daemon."""

from contextlib import suppress
from pathlib import Path

from streamdet.detection.plans import export_wisdom, import_wisdom
from streamdet.errors import InputError
from streamdet.logs import log
from streamdet.saving import WISDOM, check_output, write_atomically


def load_wisdom(path: Path) -> None:
    with suppress(OSError):
        import_wisdom(path.read_bytes())


def save_wisdom(path: Path) -> None:
    try:
        check_output(path, WISDOM)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, export_wisdom())
    except (OSError, InputError) as error:
        cause = getattr(error.__cause__ or error, "strerror", error)
        log.warning("cannot keep FFTW wisdom in %s (%s); set `wisdom`", path, cause)
