"""Every key of the config file, with its type and default.

A key that names a file holds that file's content once validated, so a valid `Config` is ready to
run and every unreadable file is reported with its key.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    model_validator,
)

from streamdet.bank import Bank
from streamdet.cores import usable_cores
from streamdet.detection.tracks import TrackSettings
from streamdet.transport import KEEPALIVE_S, RESULTS_ADDRESS, read_key
from streamdet.wire.formats import Format
from streamdet.wire.frames import FrameLimits, check_layout, check_source
from streamdet.wire.results import ResultFormat
from streamdet.workers.ray.connection import check_ray_address

_HOST_AND_PORT = r"(\[[0-9a-fA-F:.]+\]|[\w.-]+|\*):(\d{1,5}|\*)"


def _cache_folder() -> Path:
    if folder := os.environ.get("CACHE_DIRECTORY"):  # systemd's CacheDirectory=
        return Path(folder.split(":")[0])
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "streamdet")


def _file(read: Callable[[Path], Any]) -> PlainValidator:
    def validate(value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, str) or not value:
            raise ValueError("must be a path in quotes")
        return read(Path((info.context or {}).get("folder", ""), os.path.expanduser(value)))

    return PlainValidator(validate)


def _read_mask(path: Path) -> np.ndarray:
    """True where detections count: wherever the picture is at least half as bright as its peak."""
    from streamdet.media.images import read_picture

    picture = read_picture(path)
    level = np.atleast_3d(picture.pixels).max(axis=2)
    if picture.alpha is not None:  # as an editor shows it: over white
        level = np.where(picture.alpha < 0.5, max(level.max(), 1), level)
    if not level.max() > 0:
        raise ValueError(f"{path} is all black, which hides everything; paint what to watch white")
    watched = level >= level.max() / 2
    if picture.alpha is not None and watched.all():
        raise ValueError(f"{path} has transparency but no black; paint what to ignore black")
    return watched


def _check_folder(path: Path) -> Path:
    if os.path.exists(path) and not os.path.isdir(path):
        raise ValueError(f"{path} is a file; name a folder")
    return path


def _check_address(address: str) -> str:
    found = re.fullmatch(f"tcp://{_HOST_AND_PORT}|ipc://.+", address)
    if not found or ((found[2] or "").isdigit() and int(found[2]) > 65535):
        raise ValueError(f"{address!r} is not like tcp://127.0.0.1:5555 or ipc:///run/frames")
    return address


def _check_remote(address: str) -> str:
    if address.startswith("tcp://") and ("*" in address or address.endswith(":0")):
        raise ValueError(f"{address!r} has a wildcard, which only `bind` takes; name host and port")
    return address


def _check_listen(address: str) -> str:
    found = re.fullmatch(_HOST_AND_PORT, address)
    if not found or "*" in address or int(found[2]) > 65535:
        raise ValueError(f"{address!r} is not like 127.0.0.1:9464 or 0.0.0.0:9464")
    return address


def _check_roi(roi: list[int]) -> list[int]:
    if len(roi) != 4 or min(roi[:2]) < 0 or min(roi[2:]) < 1:
        raise ValueError("must be [left, top, width, height] in pixels, none negative or empty")
    return roi


def _check_confidence(value: Any) -> Any:
    for number in value.values() if isinstance(value, dict) else [value]:
        if type(number) not in (int, float) or not 0 <= number <= 1:
            raise ValueError("must be a number from 0 to 1, or a table of them by bank name")
    return value


def _check_dtype(dtype: str) -> str:
    check_layout(dtype, [1, 1])
    return dtype


def _check_shape(shape: list[int]) -> list[int]:
    check_layout("uint8", shape)
    return shape


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


OneOrMore = BeforeValidator(_listed)
Address = Annotated[str, AfterValidator(_check_address)]
RemoteAddress = Annotated[Address, AfterValidator(_check_remote)]
Name = Annotated[str, AfterValidator(check_source)]
Seconds = Annotated[float, Field(gt=0, le=86_400)]
Count = Annotated[int, Field(gt=0)]
PublicKey = Annotated[bytes, _file(read_key)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)


class BankConfig(Section):
    bank: Annotated[Bank, _file(Bank.load)] = Field(alias="path")


class CurveConfig(Section):
    secret_key: Annotated[bytes, _file(lambda path: read_key(path, secret=True))] = Field(
        repr=False
    )
    allowed_keys: Annotated[list[PublicKey], OneOrMore] = []  # the daemon is the server
    server_key: PublicKey | None = None  # the daemon is the client


class TrackingConfig(Section):
    confirm_hits: int = TrackSettings().confirm_hits
    confirm_frames: int = TrackSettings().confirm_frames
    coast_frames: int = TrackSettings().coast_frames

    @model_validator(mode="after")
    def _check(self) -> "TrackingConfig":
        self.settings()
        return self

    def settings(self) -> TrackSettings:
        return TrackSettings(self.confirm_hits, self.confirm_frames, self.coast_frames)


class EvidenceConfig(Section):
    folder: Annotated[Path, _file(_check_folder)]
    max_bytes: Count = 2**30
    close_calls_from: Annotated[float, Field(gt=0, le=1)] | None = None


class SocketConfig(Section):
    bind: Annotated[list[Address], OneOrMore] = []
    connect: Annotated[list[RemoteAddress], OneOrMore] = []
    curve: CurveConfig | None = None
    keepalive_s: Annotated[int, Field(gt=0, le=3600)] = KEEPALIVE_S


class InputConfig(SocketConfig):
    name: Name
    socket: Literal["sub", "pull", "router"] = "sub"
    topics: Annotated[list[str], OneOrMore, Field(min_length=1)] = [""]
    format: Format = "streamdet"
    dtype: Annotated[str, AfterValidator(_check_dtype)] | None = None
    shape: Annotated[list[int], AfterValidator(_check_shape)] | None = None
    overload: Literal["latest", "block"] = "latest"
    max_age_s: Seconds | None = None
    sources: Annotated[list[Name], OneOrMore] = []
    banks: Annotated[list[str], OneOrMore, Field(min_length=1)] | None = None
    min_confidence: Annotated[
        float | dict[str, float] | None, PlainValidator(_check_confidence)
    ] = None
    roi: Annotated[list[int], AfterValidator(_check_roi)] | None = None
    mask: Annotated[np.ndarray | None, _file(_read_mask)] = None
    colour: Literal["bgr", "rgb"] = "bgr"
    invalid_value: float | None = None
    evidence: EvidenceConfig | None = None
    tracking: Annotated[
        TrackingConfig | None,
        BeforeValidator(lambda value: ({} if value else None) if type(value) is bool else value),
    ] = None


class OutputConfig(SocketConfig):
    socket: Literal["pub", "push"] = "pub"
    format: ResultFormat = "msgpack"

    @model_validator(mode="before")
    @classmethod
    def _default_address(cls, table: Any) -> Any:
        if isinstance(table, dict) and not table.keys() & {"bind", "connect"}:
            return table | {"bind": RESULTS_ADDRESS}
        return table


class HttpConfig(Section):
    listen: Annotated[str, AfterValidator(_check_listen)] = "127.0.0.1:9464"
    live_page: Literal["token", "network", "off"] = "token"
    token_file: Annotated[Path, _file(Path)] = Field(
        default_factory=lambda: _cache_folder() / "token"
    )


class LimitsConfig(Section):
    max_pixels: Count = FrameLimits().max_pixels
    max_frame_bytes: Annotated[int, Field(gt=0, le=2**40)] = FrameLimits().max_frame_bytes
    max_sources: Count = 256  # on each input
    max_detections: Count = 1000
    queue_bytes: Count = 2**27  # on each input

    @property
    def frame(self) -> FrameLimits:
        return FrameLimits(self.max_pixels, self.max_frame_bytes)


class LogConfig(Section):
    format: Literal["text", "json"] = "text"
    level: Literal["debug", "info", "warning", "error"] = "info"


class ClusterConfig(Section):
    ray: Annotated[str, AfterValidator(check_ray_address)] = "auto"


class Config(Section):
    workers: Annotated[int, Field(gt=0, le=1024)] = Field(default_factory=usable_cores)
    processes: bool = False
    stuck_after_s: Seconds = 30.0
    drain_s: Seconds = 10.0
    wisdom: Annotated[Path, _file(Path)] = Field(default_factory=lambda: _cache_folder() / "wisdom")
    banks: Annotated[dict[Name, BankConfig], Field(min_length=1)]
    inputs: Annotated[list[InputConfig], Field(min_length=1)]
    output: OutputConfig = Field(default_factory=OutputConfig)
    http: HttpConfig = Field(default_factory=HttpConfig)
    limits: LimitsConfig = Field(default_factory=LimitsConfig)
    log: LogConfig = Field(default_factory=LogConfig)
    cluster: ClusterConfig | None = None
