"""The result map, as the daemon publishes it and `streamdet detect` prints it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from typing import Any, Literal

import msgpack
from pydantic_core import to_json

from streamdet.errors import InputError
from streamdet.results import Detection
from streamdet.wire.frames import Part
from streamdet.wire.native import UNPACK_ERRORS, VERSION

Result = dict[str, Any]
ResultFormat = Literal["msgpack", "json"]
RESULTS_TOPIC = b"detections/"
_DETECTION_KEYS = tuple(field.name for field in fields(Detection))


def result_topic(source: str) -> bytes:
    return RESULTS_TOPIC + f"{source}/".encode()


def detection_map(found: Detection) -> dict[str, Any]:
    return {name: getattr(found, name) for name in _DETECTION_KEYS}


def build_result(
    detections: Iterable[Detection],
    *,
    source: str,
    seq: int,
    banks: Mapping[str, str],
    truncated: bool = False,
    captured_ns: int | None = None,
    meta: Any = None,
    input: str | None = None,
    run_id: str | None = None,
    result_seq: int = 0,
    dropped_before: int = 0,
    latency_s: float = 0.0,
) -> Result:
    """The map for one frame. `banks` maps each bank's name to its content hash."""
    return {
        "v": VERSION,
        "source": source,
        "seq": seq,
        "captured_ns": captured_ns,
        "meta": meta,
        "input": input,
        "run_id": run_id,
        "result_seq": result_seq,
        "dropped_before": dropped_before,
        "banks": dict(banks),
        "latency_s": latency_s,
        "age_s": None,
        "detections": [detection_map(found) for found in detections],
        "truncated": truncated,
    }


def result_json(result: Result) -> bytes:
    """One line of strict JSON. In `meta`, bytes become URL-safe base64 and NaN becomes null."""
    return to_json(result, bytes_mode="base64", inf_nan_mode="null", fallback=_plain)


def _plain(value: Any) -> Any:
    return value.to_unix_nano() if isinstance(value, msgpack.Timestamp) else str(value)


def encode_result(result: Result, format: ResultFormat = "msgpack") -> list[bytes]:
    body = result_json(result) if format == "json" else msgpack.packb(result)
    return [result_topic(result["source"]), body]


def decode_result(parts: Sequence[Part]) -> Result:
    """Read a result in either format."""
    if len(parts) != 2 or not bytes(parts[0]).startswith(RESULTS_TOPIC):
        raise InputError("the message is not a result: is this the address of the daemon's output?")
    body = bytes(parts[1])
    try:
        result = (
            json.loads(body) if body[:1] == b"{" else msgpack.unpackb(body, strict_map_key=False)
        )
    except (*UNPACK_ERRORS, RecursionError) as error:
        raise InputError(f"the result is damaged ({type(error).__name__})") from error
    if type(result) is not dict:
        raise InputError("the result is not a map")
    return result
