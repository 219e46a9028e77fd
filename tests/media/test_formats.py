"""Every file of ../shared/data/formats, against decoders that do not produce its pixels here."""

import av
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
    ("name", "count", "values"),
    [
        ("g12.mkv", 10, range(2000, 2016)),
        ("g14.mkv", 10, range(2000, 2016)),
        ("g16le.mkv", 10, range(7000, 7120)),
        ("g16be_png.mov", 10, range(7000, 7120)),
        ("longaudio.mkv", 50, None),
        ("offset.mkv", 200, None),
        ("trimmed.mp4", 75, None),
    ],
)
def test_videos_give_every_frame_and_every_level(name, count, values):
    frames = [frame.pixels for frame in read_frames(DATA / "formats" / "video" / name)]
    assert len(frames) == count
    if values:
        assert frames[0].ndim == 2 and np.unique(frames[0]).tolist() == list(values)


def test_a_12_bit_jpeg_keeps_its_depth():
    path = DATA / "formats" / "jpeg_12bit.jpg"
    with av.open(path) as container:
        expected = next(container.decode()).to_ndarray() >> 4  # FFmpeg fills 16 bits
    pixels = read_image(path)
    assert pixels.dtype == np.uint16 and 255 < pixels.max() < 4096
    np.testing.assert_allclose(pixels, expected, atol=2)


def test_a_jpeg_with_a_bad_exif_block_is_read():
    path = DATA / "formats" / "jpeg_bad_exif.jpg"
    np.testing.assert_array_equal(read_image(path), cv2.imread(str(path), cv2.IMREAD_UNCHANGED))


@pytest.mark.parametrize(
    ("name", "cause"), [("shapes_hyper.tif", "7 bands"), ("4D-series.ome.tif", "several pictures")]
)
def test_what_is_no_single_picture_says_why(name, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_image(TIFFS / name)
