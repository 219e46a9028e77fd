"""Label files that streamdet does not read. They are named and refused, never passed over."""

import re
from pathlib import Path

from streamdet.errors import InputError
from streamdet.media.files import first_bytes

_SIGNS = {
    "Label Studio": rb"(rectangle|polygon|brush)labels|completed_by",
    "CreateML": rb'"coordinates"\s*:\s*\{',
    "CVAT XML": rb"<annotations[\s>]",
    "VGG Image Annotator": rb"_via_|shape_attributes",
    "Supervisely": rb'"classTitle"|"geometryType"',
    "Labelbox": rb'"data_row"|"DataRow ID"',
    "Datumaro": rb'"dm_format_version"',
    "GeoJSON": rb'"FeatureCollection"',
}
_SUFFIXES = re.compile(r"\.(jsonl?|geojson|xml|[ct]sv|xlsx?|ods|mat|tfrecords?|parquet|roi)", re.I)
_FOUR_NUMBERS = re.compile(rb"(?:\d[ \t,;]+-?[\d.]*){3}\d")
_SIGNS_WITHIN_BYTES = 2**16


def may_hold_labels(path: Path) -> bool:
    if path.suffix.lower() == ".txt":  # a caption or a read-me has no row of numbers
        return bool(_FOUR_NUMBERS.search(first_bytes(path).replace(b"\0", b"")))
    return bool(_SUFFIXES.fullmatch(path.suffix)) and not path.name.endswith(".aux.xml")


def refusal(path: Path, otherwise: str) -> InputError:
    """The error that names the file's format or, if that is unknown too, says `otherwise`."""
    start = first_bytes(path, _SIGNS_WITHIN_BYTES).replace(b"\0", b"")
    name = next((name for name, sign in _SIGNS.items() if re.search(sign, start)), None)
    fault = f"streamdet does not read the {name} format" if name else otherwise
    return InputError(f"{path}: {fault}; export the labels as COCO, Pascal VOC or YOLO")
