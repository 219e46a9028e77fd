import json
import pickle
import random
from contextlib import suppress

import cv2
import msgpack
import msgpack_numpy
import numpy as np
import pytest

from streamdet.wire.formats import Parser
from streamdet.wire.frames import BadFrame
from streamdet.wire.native import encode_frame
from tests.wire.junk import pixels_of

PIXELS = np.arange(600, dtype=np.uint16).reshape(20, 30)
PNG = cv2.imencode(".png", PIXELS)[1].tobytes()


def packed(value):
    return msgpack.packb(value, default=msgpack_numpy.encode)


def imagezmq(**header):
    return [json.dumps({"dtype": "uint16", "shape": [20, 30]} | header).encode(), PIXELS.tobytes()]


MESSAGES = {
    "streamdet": [bytes(part) for part in encode_frame(PIXELS, "gate", 0)],
    "imagezmq": imagezmq(msg="gate"),
    "msgpack-numpy": [packed(PIXELS)],
    "image": [PNG],
    "raw": [PIXELS.tobytes()],
}


def parser(format):
    return Parser(format, "input", dtype="uint16", shape=[20, 30])


@pytest.mark.parametrize("format", MESSAGES)
def test_every_format_gives_the_same_pixels_with_or_without_a_topic(format):
    parts = MESSAGES[format]
    for message in [parts] if format == "streamdet" else [parts, [b"topic", *parts]]:
        frame = parser(format).parse(message)
        np.testing.assert_array_equal(pixels_of(frame), PIXELS)
        assert frame.source == ("gate" if format in ("streamdet", "imagezmq") else "input")


@pytest.mark.parametrize("format", MESSAGES)
def test_damage_raises_only_bad_frame(format):
    rng = random.Random(0)
    refused = 0
    for _ in range(400):
        parts = [bytearray(part) for part in MESSAGES[format]]
        part = rng.choice(parts)
        at = rng.randrange(min(len(part), 60))
        part[at : at + rng.randrange(3)] = rng.randbytes(rng.randrange(3))
        refused += 1
        with suppress(BadFrame):
            pixels_of(parser(format).parse([bytes(part) for part in parts]))
            refused -= 1
        assert parser(format).looks_like([bytes(part) for part in parts])
    assert refused > 100


@pytest.mark.parametrize("sent", [f for f in MESSAGES if f != "raw"])
def test_a_message_in_another_format_is_named(sent):
    # As `raw`, an imagezmq message of the stated size is simply pixels behind a topic.
    for configured in MESSAGES.keys() - {sent, "raw" if sent == "imagezmq" else sent}:
        with pytest.raises(BadFrame):
            parser(configured).parse(MESSAGES[sent])
        assert f'format = "{sent}"' in parser(configured).looks_like(MESSAGES[sent])


def test_bare_pixels_and_pickles_are_named():
    assert 'format = "raw"' in Parser().looks_like(MESSAGES["raw"])
    assert "pickle" in Parser().looks_like([pickle.dumps(PIXELS)])


def test_an_imagezmq_msg_that_is_no_name_is_echoed():
    frame = parser("imagezmq").parse(imagezmq(msg={"count": 3}))
    assert (frame.source, frame.meta) == ("input", {"count": 3})


@pytest.mark.parametrize("msg", ["\ud800", ["\ud800"], 10**30])
def test_json_that_no_result_could_hold_is_refused(msg):
    with pytest.raises(BadFrame):
        parser("imagezmq").parse(imagezmq(msg=msg))


def test_deep_json_is_refused():
    with pytest.raises(BadFrame, match="JSON"):
        parser("imagezmq").parse([b"[" * 100_000, b""])


def test_msgpack_numpy_in_a_map_and_big_endian():
    frame = parser("msgpack-numpy").parse([packed({"t": 1.5, "image": PIXELS.astype(">u2")})])
    np.testing.assert_array_equal(pixels_of(frame), PIXELS)
    assert frame.meta == {"t": 1.5}


def test_msgpack_numpy_takes_the_picture_from_among_smaller_arrays():
    frame = parser("msgpack-numpy").parse([packed({"pose": np.zeros(3), "image": PIXELS})])
    np.testing.assert_array_equal(pixels_of(frame), PIXELS)
    with pytest.raises(BadFrame, match="exactly one"):
        parser("msgpack-numpy").parse([packed({"left": PIXELS, "right": PIXELS})])


def test_msgpack_numpy_never_unpickles(monkeypatch):
    data = packed(np.array([[{}, {}]], object))
    monkeypatch.setattr(pickle, "loads", pytest.fail)
    with pytest.raises(BadFrame, match="objects"):
        parser("msgpack-numpy").parse([data])


def test_msgpack_numpy_will_not_build_a_forest():
    with pytest.raises(BadFrame, match="too many"):
        parser("msgpack-numpy").parse([msgpack.packb([[{}] * 1000] * 1000)])
