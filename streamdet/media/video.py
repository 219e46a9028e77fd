"""Video files and cameras."""

import os
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from streamdet.errors import InputError
from streamdet.media.pixels import MAX_PIXELS, check_size

# FFmpeg's names for 8-bit and 16-bit grey, which OpenCV would otherwise turn into 8-bit colour.
_GREY = {int.from_bytes(tag, "little") for tag in (b"Y800", b"Y1\0\x10")}


def video_frames(path: str | Path) -> Iterator[np.ndarray]:
    # An absolute path, so that FFmpeg never takes a name with a colon for an address. Bytes,
    # because OpenCV crashes on a name that is not valid Unicode.
    name = os.fsencode(os.path.abspath(path))
    capture = cv2.VideoCapture(name, cv2.CAP_FFMPEG)  # type: ignore[call-overload]
    try:
        rows, cols = capture.get(cv2.CAP_PROP_FRAME_HEIGHT), capture.get(cv2.CAP_PROP_FRAME_WIDTH)
        check_size(int(rows), int(cols), MAX_PIXELS)
        if int(capture.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT)) in _GREY:
            capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
        stated, rate = capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)
        count, played_s = 0, 0.0
        while (read := capture.read())[0]:
            count, played_s = count + 1, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            yield read[1]
    finally:
        capture.release()
    if count == 0:
        raise InputError("no frame can be decoded: the video is damaged, or its codec is unknown")
    # Some containers only estimate their count, from the duration and a nominal rate.
    if max(count, played_s * rate) < 0.95 * stated - 2:
        raise InputError(f"it is cut short after {count} of {stated:.0f} frames; copy it again")


def camera_frames(index: int) -> Iterator[np.ndarray]:
    """Frames from this machine's camera `index`, for as long as they are asked for."""
    capture = cv2.VideoCapture(index)
    try:
        while (read := capture.read())[0]:
            yield read[1]
    finally:
        capture.release()
    raise InputError(f"camera {index} gives no frames; check that it is plugged in and not in use")
