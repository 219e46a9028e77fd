"""Logging to standard error, as text or JSON, and a brake for messages that a peer can set off."""

import json
import logging
import sys
import threading
import time
from collections.abc import Callable, Hashable
from datetime import UTC, datetime
from typing import Any

log = logging.getLogger("streamdet")

QUIET_S = 10.0


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        when = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), super().format(record)
        if not self._as_json:
            return f"{when} {level} {message}"
        fields = getattr(record, "fields", {})
        return json.dumps({"time": when, "level": level, "message": message, **fields})


def configure(format: str, level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(format == "json"))
    logging.root.handlers = [handler]
    logging.captureWarnings(True)
    log.setLevel(level.upper())


class Throttle:
    """Logs each kind of warning once in QUIET_S. A kind must not hold anything a peer chose."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kinds: dict[Hashable, tuple[float, int]] = {}

    def warn(
        self,
        kind: Hashable,
        describe: Callable[[], str],
        error: BaseException | None = None,
        **fields: Any,
    ) -> None:
        """Log `describe()`, with the traceback of `error`, unless this kind was logged lately."""
        now = time.monotonic()
        with self._lock:
            due, skipped = self._kinds.get(kind, (now, 0))
            self._kinds[kind] = (due, skipped + 1) if now < due else (now + QUIET_S, 0)
        if now >= due:
            text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in describe()[:2000])
            more = f" (and {skipped:,} more since the last such line)" if skipped else ""
            log.warning("%s%s", text, more, exc_info=error, extra={"fields": fields})
