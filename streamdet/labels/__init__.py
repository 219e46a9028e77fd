"""Labels as users have them."""

from pathlib import Path

from streamdet.labels.model import Box, Example, Examples

__all__ = ["Box", "Example", "Examples", "read_examples"]


def read_examples(
    path: str | Path, *, held_out: bool = False, images: str | Path | None = None
) -> Examples:
    """Yield each labelled picture, decoded, in the order of first mention.

    `path` is a CSV file, a folder with a sub-folder for each label, one template image, or COCO,
    Pascal VOC, YOLO or LabelMe annotations. Of a data set with splits, the training one is read
    or, with `held_out`, the test or validation one. `images` is the pictures' folder, if they lie
    elsewhere than the labels say.
    """
    # Imported here, so that those who need only Box and Example load no decoders.
    from streamdet.labels.layouts import read_marks
    from streamdet.labels.locate import Locator
    from streamdet.labels.marks import examples_of
    from streamdet.labels.splits import Splitter

    path, splitter = Path(path), Splitter(held_out)
    marks = read_marks(path, splitter, Locator(None if images is None else Path(images)))
    files = (path, *dict.fromkeys(mark.image for mark in marks))
    return Examples(path, splitter.chosen, files, lambda: examples_of(marks), examples_of(marks))
