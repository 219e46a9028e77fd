import io
import os
import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from streamdet import InputError
from streamdet.media import decode_image, read_frames, read_image


def noise(shape=(20, 30), dtype=np.uint8, seed=0):
    return np.random.default_rng(seed).integers(0, np.iinfo(dtype).max, shape, dtype)


def encode(suffix, pixels):
    return cv2.imencode(suffix, pixels)[1].tobytes()


def write_video(path, frames, codec="FFV1"):
    depth = cv2.CV_16U if frames[0].dtype == np.uint16 else cv2.CV_8U
    options = [cv2.VIDEOWRITER_PROP_DEPTH, depth, cv2.VIDEOWRITER_PROP_IS_COLOR, frames[0].ndim - 2]
    size, code = frames[0].shape[1::-1], cv2.VideoWriter_fourcc(*codec)
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, code, 10, size, options)
    for frame in frames:
        writer.write(frame)
    writer.release()


@pytest.mark.parametrize("shape", [(20, 30), (20, 30, 3)])
@pytest.mark.parametrize(
    ("suffix", "dtype"),
    [(".bmp", np.uint8)]
    + [(s, d) for s in (".png", ".pnm", ".tif") for d in (np.uint8, np.uint16)],
)
def test_lossless_formats_come_back_exactly_under_any_name(tmp_path, suffix, dtype, shape):
    pixels = noise(shape, dtype)
    path = tmp_path / os.fsdecode("größe 图 %d ".encode() + b"\xff.jpg")
    path.write_bytes(encode(suffix, pixels))
    for found in (read_image(path), decode_image(path.read_bytes(), 600)):
        assert found.dtype == dtype
        np.testing.assert_array_equal(found, pixels)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_jpeg_is_turned_as_viewers_turn_it(orientation):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    Image.fromarray(noise()).save(file, "JPEG", exif=exif)
    expected = ImageOps.exif_transpose(Image.open(file))
    np.testing.assert_allclose(decode_image(file.getvalue()), np.array(expected), atol=1)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".pgm", ".tif"])
def test_oversize_and_damage_are_input_errors(suffix):
    data = encode(suffix, noise())
    with pytest.raises(InputError, match="30×20, over the limit of 599"):
        decode_image(data, 599)
    for length in (0, 3, 20, len(data) * 3 // 4):
        with pytest.raises(InputError):
            decode_image(data[:length])


def test_a_forged_size_is_refused_from_the_header():
    data = encode(".png", noise())
    chunk = b"IHDR" + struct.pack(">II", 100_000, 100_000) + data[24:29]
    with pytest.raises(InputError, match="100000×100000"):
        decode_image(data[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[33:])


def test_a_folder_is_read_in_natural_order_without_its_other_files(tmp_path):
    (tmp_path / "later").mkdir()
    names = ["f2.PNG", "f10.png", "f11", "later/f1.png"]
    for name in [*names, "._f2.PNG"]:
        (tmp_path / name).write_bytes(encode(".png", noise()))
    (tmp_path / "labels.csv").write_text("image,label\n")
    (tmp_path / "later" / "loop").symlink_to(tmp_path)
    assert [frame.name for frame in read_frames(tmp_path)] == [str(tmp_path / n) for n in names]


@pytest.mark.parametrize(
    ("shape", "count"), [((6, 7), 1), ((6, 7, 3), 1), ((5, 6, 7), 5), ((5, 6, 7, 3), 5)]
)
def test_npy_holds_a_picture_or_a_stack(tmp_path, shape, count):
    array = noise(shape, np.uint16).astype(">f4")
    np.save(tmp_path / "a.npy", array)
    frames = [frame.pixels for frame in read_frames(tmp_path / "a.npy")]
    assert len(frames) == count and frames[0].dtype.isnative
    np.testing.assert_array_equal(np.reshape(frames, shape), array)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros(5), "no picture"),
        (np.zeros((5, 6), complex), "magnitude"),
        (np.array([[{}, {}]]), "no plain array"),
        (np.zeros((0, 6)), "empty"),
    ],
)
def test_npy_that_is_no_picture_says_why(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=cause):
        list(read_frames(tmp_path / "a.npy"))


@pytest.mark.parametrize("options", [{}, {"imagej": True, "truncate": True, "byteorder": ">"}])
def test_every_page_of_a_tiff_stack_is_a_frame(tmp_path, options):
    stack = noise((5, 20, 30), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", stack, **options)
    np.testing.assert_array_equal([f.pixels for f in read_frames(tmp_path / "a.tif")], stack)


def test_white_is_zero_tiffs_are_not_negatives(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", 255 - noise(), photometric="miniswhite")
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), noise())


@pytest.mark.parametrize(("shape", "dtype"), [((32, 48, 3), np.uint8), ((32, 48), np.uint16)])
def test_lossless_video_comes_back_at_full_depth(tmp_path, shape, dtype):
    frames = [noise(shape, dtype, seed) for seed in range(4)]
    write_video(tmp_path / "a.mkv", frames)
    path = (tmp_path / "a.mkv").rename(tmp_path / os.fsdecode(b"rtsp:clip \xff"))
    np.testing.assert_array_equal([frame.pixels for frame in read_frames(path)], frames)


@pytest.mark.parametrize("name", ["a.avi", "a.mkv", "a.tif"])
def test_a_cut_stack_gives_its_whole_frames_and_then_says_so(tmp_path, name):
    path, frames = tmp_path / name, [noise((32, 48, 3), seed=seed) for seed in range(40)]
    if name != "a.tif":
        write_video(path, frames)
    else:
        cv2.imwritemulti(str(path), frames)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    found = []
    with pytest.raises(InputError, match="cut short"):
        for frame in read_frames(path):
            found.append(frame.pixels)
    np.testing.assert_array_equal(found[:15], frames[:15])
