"""Settings, frames and findings as plain bytes, for workers in other processes. No pickle."""

import hashlib
import time
import traceback
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

import msgpack
import numpy as np

from streamdet.bank import Bank
from streamdet.errors import InputError
from streamdet.processing.processor import Findings
from streamdet.processing.settings import SearchSettings
from streamdet.results import Detection
from streamdet.wire.frames import BadFrame, Frame, FrameLimits

_DETECTION_KEYS = [field.name for field in fields(Detection)]
_SETTINGS_KEYS = [field.name for field in fields(SearchSettings) if field.init]


class WorkerError(Exception):
    """Our own code failed on a worker. The message holds the traceback from there."""


@dataclass(eq=False)
class StoredSettings:
    """An input's settings. Workers keep them loaded while this object lives."""

    key: bytes
    packed: bytes
    banks: Mapping[str, Any]  # content hash to the bank, or to its place in Ray's object store


def store_settings(settings: SearchSettings, banks: Mapping[str, Any]) -> StoredSettings:
    """Banks are named by their hashes, and travel apart."""
    table = {key: getattr(settings, key) for key in _SETTINGS_KEYS}
    table |= {"banks": dict(settings.hashes), "limits": asdict(settings.limits)}
    if settings.mask is not None:
        table["mask"] = [settings.mask.shape, np.packbits(settings.mask).tobytes()]
    packed, own = msgpack.packb(table), {h: banks[h] for h in settings.hashes.values()}
    return StoredSettings(hashlib.sha256(packed).digest()[:16], packed, own)


def pack_manifest(
    stored: Collection[StoredSettings], held: set[str]
) -> tuple[bytes, set[str], list[Any]]:
    """What a worker is to hold; the hashes of its banks; and the banks that are not yet `held`."""
    banks = {h: bank for entry in stored for h, bank in entry.banks.items()}
    new = [content_hash for content_hash in banks if content_hash not in held]
    manifest = msgpack.packb([[(entry.key, entry.packed) for entry in stored], list(banks), new])
    return manifest, set(banks), [banks[content_hash] for content_hash in new]


def unpack_settings(packed: bytes, banks: Mapping[str, Bank]) -> SearchSettings:
    table = msgpack.unpackb(packed)
    table["banks"] = {name: banks[content_hash] for name, content_hash in table["banks"].items()}
    table["limits"] = FrameLimits(**table["limits"])
    if table["mask"] is not None:
        (rows, cols), bits = table["mask"]
        mask = np.unpackbits(np.frombuffer(bits, np.uint8), count=rows * cols)
        table["mask"] = mask.reshape(rows, cols).view(np.bool_)
    return SearchSettings(**table)


def pack_frame(key: bytes, frame: Frame) -> tuple[bytes, memoryview]:
    """A header and the payload. An encoded picture is left for the worker to decode."""
    payload, layout = frame.payload, None
    if isinstance(payload, np.ndarray):
        layout = [payload.dtype.str, payload.shape]
        payload = np.ascontiguousarray(payload).reshape(-1).view(np.uint8).data
    return msgpack.packb([key, layout, frame.bgr]), memoryview(payload)


def unpack_frame(parts: Sequence[bytes]) -> tuple[bytes, Frame]:
    """The payload may come in pieces."""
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


def unpack_findings(packed: bytes, sent_at: float) -> Findings:
    """Of a frame that was sent at that monotonic time. Raises whatever the worker met."""
    reply: dict[str, Any] = msgpack.unpackb(packed)
    if "failed" in reply:
        raise WorkerError(reply["failed"])
    if "refused" in reply:
        text, reason = reply["refused"], reply["reason"]
        raise BadFrame(text, reason) if reason else InputError(text)
    detections = [Detection(*row) for row in reply["detections"]]
    findings = Findings(detections, *reply["rest"])
    findings.timings["transit"] = time.monotonic() - sent_at - findings.busy_s
    return findings
