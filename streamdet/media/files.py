"""Which files hold frames, and the frames in them."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamdet.errors import InputError
from streamdet.media.images import blaming, read_pictures
from streamdet.media.pixels import DecodedImage
from streamdet.media.video import holds_video, video_frames

# A file counts by its suffix or its first bytes, so that a damaged one is reported. FFmpeg is asked
# about any other.
_IMAGE_SUFFIXES = re.compile(r"\.(png|jpe?g|bmp|p[bgpnf]m|tiff?|npy|webp|jp2|gif|heic|avif)", re.I)
_VIDEO_SUFFIXES = re.compile(
    r"\.(mp4|m4v|mov|avi|mkv|webm|mpe?g|m2?ts|wmv|asf|flv|mxf|ogv|ivf|y4m|mjpe?g|h26[45]|hevc)",
    re.I,
)
_IMAGE_START = re.compile(
    rb"\x89PNG|\xff\xd8\xff|BM.{4}\0{4}|P[1-6fF]\s+[#\d]|II[*+]\0|MM\0[*+]|\x93NUMPY|RIFF.{4}WEBP"
    rb"|\0{3}\x0cjP",
    re.DOTALL,
)
_VIDEO_START = re.compile(
    rb".{4}ftyp|RIFF.{4}AVI |\x1a\x45\xdf\xa3|\0\0\x01\xba|GIF8|YUV4MPEG2|G.{187}G.{187}G"
    rb"|nut/multimedia",
    re.DOTALL,
)


@dataclass(frozen=True, slots=True)
class FileFrame:
    path: Path
    index: int  # its place in the file, from 0
    pixels: np.ndarray
    alpha: np.ndarray | None = None
    turned: bool = False  # its orientation tag swapped the stored rows and columns

    @property
    def name(self) -> str:
        """For messages."""
        return f"{self.path} frame {self.index}" if self.index else str(self.path)


def read_frames(path: str | Path) -> Iterator[FileFrame]:
    """Each frame of an image, multi-page TIFF, .npy array or video, or of a folder of them."""
    for file in media_files(path):
        for index, picture in enumerate(_pictures(file)):
            yield FileFrame(file, index, picture.pixels, picture.alpha, picture.turned)


def media_files(path: str | Path) -> list[Path]:
    """The file itself, or every picture and video under a folder."""
    path = Path(path)
    if not path.is_dir():
        return [path]
    files = [file for file in walk(path) if is_media(file)]
    if not files:
        raise InputError(f"{path}: the folder holds no pictures or videos; check the path")
    return files


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every file under `folder` that is not hidden, in natural order."""
    if (real := folder.resolve()) in above:  # a link back up the tree
        return
    with blaming(f"{folder}: "):
        entries = sorted(os.scandir(folder), key=lambda entry: natural_key(entry.name))
    for entry in entries:
        if entry.name.startswith(".") or entry.name in ("__MACOSX", "@eaDir"):
            continue
        if entry.is_dir():
            yield from walk(Path(entry), above | {real})
        elif entry.is_file() or entry.is_symlink():
            yield Path(entry)


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts frame2 before frame10."""
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name


def is_media(path: Path) -> bool:
    return is_image(path) or _is_video(path)


def is_image(path: Path) -> bool:
    return bool(_IMAGE_SUFFIXES.fullmatch(path.suffix) or _IMAGE_START.match(first_bytes(path)))


def first_bytes(path: Path, count: int = 512) -> bytes:
    """Enough of a file to tell its kind by; nothing if it cannot be opened."""
    try:
        with open(path, "rb") as file:
            return file.read(count)
    except OSError:
        return b""


def _is_video(path: Path) -> bool:
    start = first_bytes(path)
    if _VIDEO_SUFFIXES.fullmatch(path.suffix):
        motion_jpeg = path.suffix.lower().startswith(".mj")
        return motion_jpeg or not _IMAGE_START.match(start)
    return not _IMAGE_START.match(start) and (bool(_VIDEO_START.match(start)) or holds_video(path))


def _pictures(path: Path) -> Iterator[DecodedImage]:
    if _is_video(path):
        with blaming(f"{path}: "):
            yield from map(DecodedImage, video_frames(path))
    else:
        yield from read_pictures(path)
