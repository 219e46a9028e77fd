"""A JPEG is read if all of its picture is there, and only then."""

import io

import cv2
import imagecodecs
import numpy as np
import pytest
from PIL import Image

from streamdet import InputError
from streamdet.media import decode_image, read_image
from streamdet.processing.settings import decode_picture
from streamdet.wire.frames import BadFrame, FrameLimits
from tests.media.test_reading import noise

pytestmark = pytest.mark.filterwarnings("ignore:Corrupt EXIF")
PIXELS = noise((96, 128, 3))


def encode(*options):
    return cv2.imencode(".jpg", PIXELS, options)[1].tobytes()


def before_second_restart(data, stray):
    return data.replace(b"\xff\xd1", stray + b"\xff\xd1", 1)


PLAIN, RESTARTS = encode(), encode(cv2.IMWRITE_JPEG_RST_INTERVAL, 4)
WHOLE = {
    "plain": PLAIN,
    "progressive": encode(cv2.IMWRITE_JPEG_PROGRESSIVE, 1),
    "restarts": RESTARTS,
    "padded before the end": PLAIN[:-2] + bytes(500) + PLAIN[-2:],
    "stray bytes before the end": PLAIN[:-2] + b"12345678901" + PLAIN[-2:],
    "stray bytes before a restart": before_second_restart(RESTARTS, bytes(12)),
    "stray bytes in the header": PLAIN[:20] + bytes(2) + PLAIN[20:],
    "unknown JFIF version": PLAIN[:11] + b"\2" + PLAIN[12:],
    "bad EXIF": PLAIN[:2] + b"\xff\xe1\0\x12Exif\0\0II*\0\x08\0\0\0\xff\xff" + PLAIN[2:],
}
DEEP = imagecodecs.jpeg8_encode(PIXELS[..., ::-1].astype(np.uint16) * 16, 100, bitspersample=12)


@pytest.mark.parametrize("name", WHOLE)
def test_a_whole_picture_is_read_in_silence(name, capfd):
    expected = cv2.imdecode(np.frombuffer(PLAIN, np.uint8), cv2.IMREAD_COLOR)
    np.testing.assert_allclose(decode_image(WHOLE[name] + bytes(99)), expected, atol=2)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("damage", ["middle", "end", "end but for its marker"])
@pytest.mark.parametrize("name", [*WHOLE, "12 bits"])
def test_missing_bytes_make_it_undecodable(tmp_path, name, damage):
    data = WHOLE.get(name, DEEP)
    tenth = len(data) // 10
    data = {
        "middle": data[: 3 * tenth] + data[7 * tenth :],
        "end": data[: 6 * tenth],
        "end but for its marker": data[: 6 * tenth] + data[-2:],
    }[damage]
    (tmp_path / "a.jpg").write_bytes(data)
    with pytest.raises(InputError, match=r"a\.jpg.*damaged or cut short"):
        read_image(tmp_path / "a.jpg")
    with pytest.raises(BadFrame) as caught:
        decode_picture(memoryview(data), FrameLimits())
    assert caught.value.reason == "undecodable"


def test_a_buffer_that_was_never_filled_is_not_padding():
    half = len(PLAIN) // 2
    with pytest.raises(InputError, match="damaged"):
        decode_image(PLAIN[:half] + bytes(half) + PLAIN[-2:])


def test_12_bit_colour_is_bgr():
    np.testing.assert_array_equal(decode_image(DEEP), imagecodecs.jpeg8_decode(DEEP)[..., ::-1])


def test_cmyk_looks_as_pillow_shows_it():
    Image.fromarray(PIXELS).convert("CMYK").save(file := io.BytesIO(), "JPEG")
    expected = np.array(Image.open(file).convert("RGB"))[..., ::-1]
    np.testing.assert_allclose(decode_image(file.getvalue()), expected, atol=2)
