"""Senders that users already have, unchanged, against the real daemon."""

import cv2
import imagezmq
import msgpack
import msgpack_numpy
import numpy as np
import pytest
import zmq

from tests.daemon.harness import DEADLINE_S, RunningDaemon, free_address, receive
from tests.scenes import scene

pytestmark = pytest.mark.slow

GREY = scene([("alpha", 20, 30), ("beta", 100, 70)])
COLOUR = np.dstack([GREY, GREY // 2 + 60, GREY // 3])
DEEP = GREY.astype(np.uint16) * 9 + 30_000
JPEG = cv2.imencode(".jpg", COLOUR)[1]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, bank_path):
    inputs = [
        {"name": "native"},
        {"name": "rgb", "colour": "rgb"},
        {"name": "hub", "format": "imagezmq", "socket": "router", "bind": free_address()},
        {"name": "fleet", "format": "imagezmq", "connect": [free_address(), free_address()]},
        {"name": "recipe", "format": "imagezmq", "socket": "pull", "bind": free_address()},
        {"name": "packed", "format": "msgpack-numpy", "socket": "pull"},
        {"name": "image", "format": "image", "topics": "wanted"},
        {
            "name": "raw",
            "format": "raw",
            "dtype": "uint16",
            "shape": DEEP.shape,
            "socket": "router",
        },
    ]
    with RunningDaemon(tmp_path_factory.mktemp("formats"), bank_path, inputs) as running:
        yield running


@pytest.fixture(scope="module")
def results(daemon):
    return daemon.subscriber()


@pytest.fixture(scope="module")
def expect(daemon, results):
    """Checks that the next result has the detections that the native format gives."""
    native = daemon.publisher("native")

    def check(pixels, input, source):
        (result,) = receive(results, 1)
        native.send(cv2.imdecode(JPEG, cv2.IMREAD_COLOR) if pixels is JPEG else pixels)
        (reference,) = receive(results, 1)
        assert (result["input"], result["source"]) == (input, source)
        assert result["detections"] == reference["detections"]
        assert sorted(found["label"] for found in result["detections"]) == ["alpha", "beta"]
        return result

    return check


def test_imagezmq_requests_are_always_answered(daemon, expect):
    with imagezmq.ImageSender(connect_to=daemon.address("hub")) as sender:
        sender.zmq_socket.rcvtimeo, sender.zmq_socket.linger = 1000 * DEADLINE_S, 0
        for seq, pixels in enumerate((GREY, COLOUR, DEEP, np.asfortranarray(GREY / 255))):
            assert sender.send_image("pi", pixels) == b"OK"
            assert expect(pixels, "hub", "pi")["seq"] == seq
        assert sender.send_image("pi", GREY.astype(complex)) == b"OK"
        assert sender.send_jpg("pi", b"no picture") == b"OK"
        assert sender.send_jpg("pi", JPEG) == b"OK"
        result = expect(JPEG, "hub", "pi")
    assert (result["seq"], result["dropped_before"], result["captured_ns"]) == (6, 2, None)


def test_imagezmq_publishers(daemon, expect):
    for index, address in enumerate(daemon.address("fleet")):
        with imagezmq.ImageSender(connect_to=address, REQ_REP=False) as sender:
            # A PUB socket cannot tell when the daemon has subscribed, so it sends junk until then.
            before = daemon.metric("frames_received_total", input="fleet")
            daemon.wait_for(
                lambda sender=sender, before=before: (
                    sender.send_jpg("probe", b"")
                    or daemon.metric("frames_received_total", input="fleet") > before
                )
            )
            sender.send_image(f"pi {index}", COLOUR)
            expect(COLOUR, "fleet", f"pi {index}")
            sender.send_jpg(f"pi {index}", JPEG)
            expect(JPEG, "fleet", f"pi {index}")


def test_the_pyzmq_recipe_with_and_without_a_topic(daemon, expect):
    sender = daemon.socket(zmq.PUSH)
    sender.connect(daemon.address("recipe"))
    for topic, pixels in (([], DEEP), (["video"], DEEP.astype(">u2"))):
        for text in topic:
            sender.send_string(text, zmq.SNDMORE)
        sender.send_json({"dtype": str(pixels.dtype), "shape": pixels.shape}, zmq.SNDMORE)
        sender.send(pixels)
        expect(DEEP, "recipe", "recipe")


def test_msgpack_numpy(daemon, expect):
    sender = daemon.publisher("packed")
    for pixels in (GREY, COLOUR, DEEP.astype(np.float32)):
        sender.send_parts([msgpack_numpy.packb(pixels)])
        expect(pixels, "packed", "packed")
    message = msgpack.packb({"frame": DEEP, "shot": 12}, default=msgpack_numpy.encode)
    sender.send_parts([b"topic", message])
    assert expect(DEEP, "packed", "packed")["meta"] == {"shot": 12}


def test_pictures_behind_a_topic(daemon, expect):
    sender = daemon.publisher("image")
    sender.send_parts([b"other", JPEG.tobytes()])
    for extension in (".png", ".tiff"):
        sender.send_parts([b"wanted", cv2.imencode(extension, DEEP)[1].tobytes()])
        expect(DEEP, "image", "image")
    assert daemon.metric("frames_received_total", input="image") == 2


def test_raw_pixels_from_a_dealer_and_a_hint_for_the_wrong_format(daemon, expect):
    sender = daemon.socket(zmq.DEALER)
    sender.bind(daemon.address("raw"))
    sender.send(JPEG)
    sender.send(DEEP)
    assert expect(DEEP, "raw", "raw")["dropped_before"] == 1
    (record,) = [record for record in daemon.log_records() if record.get("input") == "raw"]
    assert 'it looks like format = "image"' in record["message"]


def test_rgb_arrays_and_encoded_pictures(daemon, expect):
    sender = daemon.publisher("rgb")
    sender.send(COLOUR[..., ::-1])
    expect(COLOUR, "rgb", "camera")
    sender.send(JPEG.tobytes(), encoding="jpeg")
    expect(JPEG, "rgb", "camera")
    sender.send(cv2.imencode(".png", DEEP)[1].tobytes(), encoding="png")
    expect(DEEP, "rgb", "camera")
