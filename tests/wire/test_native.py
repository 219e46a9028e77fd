import json
import tracemalloc
from contextlib import suppress

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamdet import Detection, InputError
from streamdet.wire.frames import DTYPES, BadFrame, FrameLimits
from streamdet.wire.native import decode_frame, encode_frame
from streamdet.wire.results import build_result, decode_result, encode_result
from tests.wire import junk
from tests.wire.junk import pixels_of

scalars = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats(allow_nan=False)
    | st.text()
    | st.binary()
)
values = st.recursive(scalars, lambda v: st.lists(v) | st.dictionaries(scalars, v), max_leaves=8)
quick = settings(derandomize=True, deadline=None, max_examples=100, database=None)


@pytest.mark.parametrize("dtype", sorted(set(DTYPES.values()), key=str), ids=str)
@pytest.mark.parametrize("shape", [(3, 5), (3, 5, 3)])
def test_pixels_travel_little_endian_in_c_order(dtype, shape):
    pixels = np.asfortranarray(np.arange(np.prod(shape)).reshape(shape).astype(dtype))
    topic, header, data = encode_frame(pixels, "gate", np.int64(4))
    assert topic == b"frames/gate/"
    assert msgpack.unpackb(header)["dtype"] == dtype.name
    assert bytes(data) == pixels.astype(dtype.newbyteorder("<")).tobytes("C")
    np.testing.assert_array_equal(pixels_of(decode_frame([topic, header, data])), pixels)


def test_decoding_copies_no_pixels():
    parts = encode_frame(np.zeros((3, 5), np.uint8), "gate", 0)
    assert np.shares_memory(pixels_of(decode_frame(parts)), np.asarray(parts[2]))


def test_64_megapixels_fit_the_default_limits():
    pixels = np.zeros((8000, 8000, 3), np.uint16)
    assert pixels_of(decode_frame(encode_frame(pixels, "gate", 0))).shape == pixels.shape


def test_each_bad_message_is_refused_for_its_reason_without_allocating():
    messages = list(junk.junk(600))
    pixels_of(decode_frame(junk.message()))
    import streamdet.media.images  # noqa: F401

    tracemalloc.start()
    try:
        for reason, parts in messages:
            with pytest.raises(BadFrame) as caught:
                pixels_of(decode_frame(parts))
            assert caught.value.reason == reason, caught.value
        assert tracemalloc.get_traced_memory()[1] < 8e6
    finally:
        tracemalloc.stop()


def test_the_limit_on_bytes_holds_for_arrays_and_pictures():
    limits = FrameLimits(max_frame_bytes=191)
    for parts in (junk.message(), junk.message(bytes(192), encoding="png")):
        with pytest.raises(BadFrame, match="192 bytes; the limit is 191"):
            decode_frame(parts, limits)


@quick
@given(st.sampled_from([*junk.WRONG, "meta"]), values)
def test_no_header_value_raises_anything_else(key, value):
    with suppress(BadFrame):
        frame = decode_frame(junk.message(**{key: value}))
        assert frame.nbytes > len(junk.PIXELS)


@quick
@given(values)
def test_any_meta_comes_back_in_the_result(meta):
    frame = decode_frame(encode_frame(np.zeros((2, 3), np.uint8), "gate", 0, meta=meta))
    found = Detection("car", 1.5, 2, 3, 4, 0.9, 0.8)
    result = build_result([found], source="gate", seq=0, banks={"b": "0f"}, meta=frame.meta)
    assert decode_result(encode_result(result)) == result
    assert result["meta"] == meta
    as_json = json.loads(encode_result(result, "json")[1], parse_constant=pytest.fail)
    assert as_json["detections"] == result["detections"]


@pytest.mark.parametrize(
    ("pixels", "options", "cause"),
    [
        (np.zeros(5), {}, "shape"),
        (np.zeros((2, 3), complex), {}, "real number"),
        (np.zeros((2, 3)), {"meta": {1, 2}}, "not a msgpack value"),
        (np.zeros((2, 3)), {"meta": bytes(70_000)}, "limit"),
    ],
)
def test_a_sender_is_told_of_its_mistake(pixels, options, cause):
    with pytest.raises(InputError, match=cause):
        encode_frame(pixels, "gate", 0, **options)


def test_a_frame_is_not_taken_for_a_result():
    with pytest.raises(InputError, match="not a result"):
        decode_result(junk.message())
