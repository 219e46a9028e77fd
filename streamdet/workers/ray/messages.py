"""Settings, frames and findings as plain bytes, which Ray passes on without pickling them."""

import hashlib
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

import msgpack
import numpy as np

from streamdet.bank import Bank
from streamdet.errors import InputError
from streamdet.processing.processor import Findings
from streamdet.processing.settings import SearchSettings
from streamdet.results import Detection
from streamdet.wire.frames import BadFrame, Frame, FrameLimits

DEPTH = 2  # frames sent to a worker: one in work, and the next on its way
# Ray puts arguments of up to 100 KiB, and 10 MiB in all, into the call itself. Larger ones go by
# way of both nodes' object stores, which takes a few round trips more.
_PIECE_BYTES = 96 * 1024
_INLINE_BYTES = 8 * 2**20
_DETECTION_KEYS = [field.name for field in fields(Detection)]
_SETTINGS_KEYS = [field.name for field in fields(SearchSettings) if field.init]


class WorkerError(Exception):
    """Our own code failed on a worker. The message holds the traceback from there."""


def pack_settings(settings: SearchSettings) -> bytes:
    """Banks are named by their hashes, and travel apart."""
    table = {key: getattr(settings, key) for key in _SETTINGS_KEYS}
    table |= {"banks": dict(settings.hashes), "limits": asdict(settings.limits)}
    if settings.mask is not None:
        table["mask"] = [settings.mask.shape, np.packbits(settings.mask).tobytes()]
    return msgpack.packb(table)


def settings_key(packed: bytes) -> bytes:
    return hashlib.sha256(packed).digest()[:16]


def unpack_settings(packed: bytes, banks: Mapping[str, Bank]) -> SearchSettings:
    table = msgpack.unpackb(packed)
    table["banks"] = {name: banks[content_hash] for name, content_hash in table["banks"].items()}
    table["limits"] = FrameLimits(**table["limits"])
    if table["mask"] is not None:
        (rows, cols), bits = table["mask"]
        mask = np.unpackbits(np.frombuffer(bits, np.uint8), count=rows * cols)
        table["mask"] = mask.reshape(rows, cols).view(np.bool_)
    return SearchSettings(**table)


def pack_frame(key: bytes, frame: Frame) -> list[bytes]:
    """A header, then the payload in pieces. An encoded picture is left for the worker to decode."""
    payload, layout = frame.payload, None
    if isinstance(payload, np.ndarray):
        layout = [payload.dtype.str, payload.shape]
        payload = np.ascontiguousarray(payload).reshape(-1).view(np.uint8).data
    data = memoryview(payload)
    step = _PIECE_BYTES if len(data) <= _INLINE_BYTES else len(data)
    header = msgpack.packb([key, layout, frame.bgr])
    return [header, *(bytes(data[at : at + step]) for at in range(0, len(data), step))]


def unpack_frame(parts: Sequence[bytes]) -> tuple[bytes, Frame]:
    key, layout, bgr = msgpack.unpackb(parts[0])
    data = bytearray().join(parts[1:])
    payload = np.frombuffer(data, layout[0]).reshape(layout[1]) if layout else memoryview(data)
    return key, Frame("", None, payload, bgr=bgr)


def pack_findings(findings: Findings) -> bytes:
    rows = [[getattr(found, key) for key in _DETECTION_KEYS] for found in findings.detections]
    rest = [
        findings.truncated,
        findings.timings,
        findings.flat,
        findings.fingerprint,
        findings.busy_s,
    ]
    return msgpack.packb({"detections": rows, "rest": rest})


def pack_error(error: Exception) -> bytes:
    if isinstance(error, InputError):
        return msgpack.packb({"refused": str(error), "reason": getattr(error, "reason", None)})
    return msgpack.packb({"failed": "".join(traceback.format_exception(error))})


def unpack_findings(packed: bytes) -> Findings:
    """Raises whatever the worker met."""
    reply: dict[str, Any] = msgpack.unpackb(packed)
    if "failed" in reply:
        raise WorkerError(reply["failed"])
    if "refused" in reply:
        text, reason = reply["refused"], reply["reason"]
        raise BadFrame(text, reason) if reason else InputError(text)
    detections = [Detection(*row) for row in reply["detections"]]
    return Findings(detections, *reply["rest"])
