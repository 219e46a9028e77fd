"""Bad messages in the `streamdet` format, each with the reason that it must be dropped for."""

import random
from itertools import cycle, islice

import cv2
import msgpack
import numpy as np

from streamdet.processing.settings import SearchSettings

SHAPE = [12, 16]
PIXELS = bytes(12 * 16)
HEADER = {"v": 1, "source": "junk", "seq": 0, "dtype": "uint8", "shape": SHAPE}
WRONG = {
    "v": [0, 2, "1", None, True, 1.0, [1]],
    "source": [None, 5, "", b"cam", "x" * 256, "a\nb", "\0", "\x1b[2J", ["cam"], "é" * 128],
    "seq": [None, -1, "3", 1.5, True, {}],
    "captured_ns": [1.5e18, "now", False, []],
    "dtype": [None, 8, "O", "object", "complex64", "bool", "S1", "V1", "u1,u1", "(9999999,)u1", []],
    "shape": [None, 192, [], [192], [12, -16], [0, 0], [12.0, 16], [True, 192], [12, 8, 2], [2, 2]],
    "encoding": [None, "gzip", 1, ["raw"], {}],
}


def message(pixels=PIXELS, **changes):
    return [b"frames/junk/", msgpack.packb(HEADER | changes), pixels]


def with_raw_meta(packed):
    topic, header, pixels = message(meta=None)
    return [topic, header[:-1] + packed, pixels]


def bomb(extension):
    """A small file that holds more than the default limit on pixels."""
    return cv2.imencode(extension, np.zeros((8200, 8200), np.uint8))[1].tobytes()


def junk(count, seed=0):
    rng = random.Random(seed)
    topic, header, _ = message()
    png = cv2.imencode(".png", np.arange(192, dtype=np.uint8).reshape(SHAPE))[1].tobytes()
    bombs = {"png": bomb(".png"), "jpeg": bomb(".jpg")[:20_000]}

    def wrong_type():
        key = rng.choice(list(WRONG))
        return message(**{key: rng.choice(WRONG[key])})

    def bombed():
        encoding = rng.choice(list(bombs))
        return message(bombs[encoding], encoding=encoding)

    makers = [
        *[("malformed", wrong_type)] * 6,
        ("malformed", lambda: [topic, header[: rng.randrange(len(header))], PIXELS]),
        ("malformed", lambda: [topic, header, PIXELS[: rng.randrange(len(PIXELS))]]),
        ("malformed", lambda: [topic, header + rng.randbytes(3), PIXELS]),
        ("malformed", lambda: [topic, rng.randbytes(rng.randrange(200)), PIXELS]),
        ("malformed", lambda: [topic, header, PIXELS, b"", b""][: rng.choice([1, 2, 4, 5])]),
        ("malformed", lambda: message(shape=[rng.randrange(13, 8000), 8000])),
        ("malformed", lambda: message(source=f"odd {rng.random()}", dtype=None)),
        ("malformed", lambda: with_raw_meta(b"\x91" * rng.randrange(65, 5000) + b"\1")),
        (
            "malformed",
            lambda: with_raw_meta(b"\xdc\xff\xff" * 1000 + bytes(rng.choice([0, 66_000]))),
        ),
        ("malformed", lambda: with_raw_meta(rng.choice([b"\xa1\xff", b"\x81\x90\1", b"\xc1"]))),
        (
            "too_large",
            lambda: message(shape=[2 ** rng.randrange(14, 64), 2 ** rng.randrange(14, 64)]),
        ),
        ("too_large", lambda: message(meta=bytes(rng.choice([65_537, 140_000])))),
        ("too_large", bombed),
        ("undecodable", lambda: message(png[: rng.randrange(len(png) - 20)], encoding="png")),
    ]
    for reason, make in islice(cycle(makers), count):
        yield reason, make()


def pixels_of(frame):
    return (
        frame.payload if isinstance(frame.payload, np.ndarray) else SearchSettings({}).pixels(frame)
    )
