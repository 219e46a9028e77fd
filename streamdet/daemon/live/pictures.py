"""A snapshot as files for a browser: its frame, a close-up, or an archive with its labels."""

import io
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np
from pydantic_core import to_json

from streamdet.daemon.snapshot import Snapshot
from streamdet.drawing.close_ups import CloseUp
from streamdet.drawing.colours import Colour
from streamdet.drawing.outlines import Outline, draw_outlines
from streamdet.drawing.pictures import to_display
from streamdet.labels.writing import LabelledPicture, label_format
from streamdet.media.images import encode_image
from streamdet.results import Detection

FRAME_SIDE, LARGE_FRAME_SIDE = 1280, 2560
CHIP_SIDE, CLOSE_UP_SIDE = 128, 640
MAX_BOXES = 200
_REACH = 1.6
_BOX_KEYS = ("label", "x", "y", "width", "height", "angle", "confidence", "track", "coasting")


def frame_reply(snapshot: Snapshot, side: int) -> bytes:
    """A line of JSON and then a JPEG file, so that the boxes always belong to the picture."""
    pixels, detections = snapshot.pixels(), snapshot.result["detections"]
    header = {
        "number": snapshot.number,
        "seq": str(snapshot.result["seq"]),  # a JavaScript number cannot hold all 64 bits
        "unix_s": snapshot.unix_s,
        "shape": pixels.shape[:2],
        "dtype": pixels.dtype.name,
        "roi": snapshot.settings.roi,
        "found": len(detections),
        "boxes": [{key: found.get(key) for key in _BOX_KEYS} for found in detections[:MAX_BOXES]],
    }
    return b"\n".join([to_json(header), jpeg(pixels, snapshot.settings.invalid_value, side)])


def jpeg(pixels: np.ndarray, invalid_value: float | None, side: int = FRAME_SIDE) -> bytes:
    """A grey or BGR array of any type, shrunk by a whole factor to at most `side` pixels."""
    # Skipping pixels first bounds the cost; averaging the rest keeps the noise down.
    step = math.ceil(max(pixels.shape[:2]) / (2 * side))
    picture = to_display(pixels[::step, ::step], invalid_value)
    if pixels.ndim == 2:
        picture = cv2.extractChannel(picture, 0)
    rows, cols = picture.shape[:2]
    if max(rows, cols) > side:
        half = math.ceil(cols / 2), math.ceil(rows / 2)
        picture = cv2.resize(picture, half, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def close_up(
    pixels: np.ndarray,
    found: Detection,
    colours: Mapping[str, Colour],
    invalid_value: float | None,
    side: int,
) -> bytes:
    """A JPEG file of a detection and its box."""
    view = CloseUp(pixels, found, side, _REACH, invalid_value)
    colour = colours.get(found.label, (255, 255, 255))  # a reload may have taken its bank away
    draw_outlines(view.picture, [Outline(view.corners(found), colour, 1 + side // 400)])
    return jpeg(view.picture, None)


def archive(snapshot: Snapshot, labels_name: str) -> bytes:
    """A ZIP file of one folder: the frame at full depth, and its detections as `labels_name`."""
    pixels, stem = snapshot.pixels(), snapshot.stem
    suffix, image = encode_image(pixels)
    picture = LabelledPicture(stem + suffix, pixels.shape[1], pixels.shape[0], snapshot.detections)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as folder:
        folder.writestr(f"{stem}/{picture.name}", image)
        folder.writestr(f"{stem}/{labels_name}", label_format(Path(labels_name)).encode([picture]))
    return file.getvalue()
