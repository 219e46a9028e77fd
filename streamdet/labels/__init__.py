"""Labels as users have them."""

from collections.abc import Iterator
from pathlib import Path

from streamdet.labels.model import Box, Example

__all__ = ["Box", "Example", "read_examples"]


def read_examples(path: str | Path, *, held_out: bool = False) -> Iterator[Example]:
    """Yield each labelled picture, decoded, in the order of first mention.

    `path` is a CSV file, a folder with a sub-folder for each label, one template image, or COCO,
    Pascal VOC or YOLO annotations. Of a YOLO data set with splits, the training one is read or,
    with `held_out`, the test or validation one.
    """
    # Imported here, so that those who need only Box and Example load no decoders.
    from streamdet.labels.layouts import read_marks
    from streamdet.labels.marks import examples_of

    return examples_of(read_marks(Path(path), held_out))
