"""Every file of ../shared/data/formats, against decoders that do not produce its pixels here."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps, ImageSequence

from streamdet import InputError
from streamdet.media import read_frames, read_image
from streamdet.media.images import read_picture
from tests.scenes import DATA, needs_data

pytestmark = needs_data
TIFFS = DATA / "formats" / "tiff"


def as_bgr(pixels):
    return np.dstack([pixels] * 3) if pixels.ndim == 2 else pixels[..., :3]


def test_every_png_has_the_pixels_that_opencv_and_pillow_see():
    paths = sorted((DATA / "formats" / "png").glob("*.png"))
    assert len(paths) > 150
    for path in paths:
        picture = read_picture(path)
        expected = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        assert picture.pixels.dtype == expected.dtype, path
        np.testing.assert_array_equal(as_bgr(picture.pixels), as_bgr(expected), str(path))
        if expected.ndim == 3 and expected.shape[2] == 4:
            opacity = expected[..., 3] / expected[..., 3].max()
            np.testing.assert_allclose(picture.alpha, opacity, atol=1e-6, err_msg=str(path))
        if expected.dtype == np.uint8:
            rgb = np.array(Image.open(path).convert("RGBA"))[..., :3]
            np.testing.assert_array_equal(as_bgr(picture.pixels), rgb[..., ::-1], str(path))


def test_tiffs_have_the_pages_that_pillow_sees():
    paths = [p for p in sorted(TIFFS.glob("*.tif")) if not p.name.startswith("shapes")]
    paths += [TIFFS / f"shapes_{name}.tif" for name in ("lzw_palette", "jpg", "multi_size")]
    assert len(paths) == 11
    for path in paths:
        frames = [frame.pixels for frame in read_frames(path)]
        if path.name == "multipage_rgb.tif":  # planar 64-bit floats, which Pillow cannot open
            planes = np.array([np.moveaxis(frame[..., ::-1], 2, 0) for frame in frames])
            assert planes.shape == (2, 3, 10, 10)
            assert all(plane.tobytes() in path.read_bytes() for plane in planes)
            continue
        with path.open("rb") as file:
            pages = [ImageOps.exif_transpose(p) for p in ImageSequence.Iterator(Image.open(file))]
        for pixels, page in zip(frames, pages, strict=True):
            if page.mode in ("P", "RGB"):
                expected = np.array(page.convert("RGB"))[..., ::-1]
            else:
                expected = np.array(page.convert("L") if page.mode == "1" else page)
            np.testing.assert_array_equal(pixels, expected.astype(pixels.dtype), str(path))


def test_every_layout_of_the_shapes_tiff_shows_the_same_picture():
    reference = Image.open(TIFFS / "shapes_uncompressed.tif")
    paths = [p for p in sorted(TIFFS.glob("shapes_*")) if p.name != "shapes_hyper.tif"]
    assert len(paths) == 18
    for path in paths:
        for frame in read_frames(path):
            pixels = frame.pixels.astype(float)
            expected = np.array(reference.resize(pixels.shape[1::-1], Image.BOX))[..., ::-1]
            error = np.abs(pixels * expected.max() / pixels.max() - expected).mean()
            lossy = any(word in path.name for word in ("jpg", "palette", "half", "multi_"))
            assert error < (5 if lossy else 0.3), (frame.name, error)


@pytest.mark.parametrize(
    ("name", "cause"), [("shapes_hyper.tif", "7 bands"), ("4D-series.ome.tif", "several pictures")]
)
def test_what_is_no_single_picture_says_why(name, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_image(TIFFS / name)
