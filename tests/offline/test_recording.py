import struct
from pathlib import Path

import numpy as np
import pytest

from streamdet import InputError
from streamdet.recording import Message, RecordingWriter, read_recording
from streamdet.wire.native import decode_frame

MESSAGES = [Message(10**8 * i, [b"topic", b"", b"\xa5MSG" + bytes([i]) * 20]) for i in range(3)]


@pytest.fixture
def path(tmp_path):
    with RecordingWriter(tmp_path / "a.sdrec") as recording:
        for message in MESSAGES:
            recording.write(message.parts, message.offset_ns)
    return tmp_path / "a.sdrec"


def test_version_1_opens():
    messages = list(read_recording(Path(__file__).parents[1] / "fixtures" / "recording-v1.sdrec"))
    frames = [decode_frame(message.parts) for message in messages]
    assert [message.offset_ns for message in messages] == [0, 40_000_000]
    assert [(frame.source, frame.seq) for frame in frames] == [("gate", 7), ("gate", 8)]
    np.testing.assert_array_equal(frames[1].payload, 1000 * np.arange(6).reshape(2, 3) + 1)


def test_cut_at_any_byte_it_opens_up_to_the_last_whole_message(path):
    data = path.read_bytes()
    each = (len(data) - 20) // 3
    for length in range(20, len(data) + 1):
        path.write_bytes(data[:length])
        whole, rest = divmod(length - 20, each)
        notes = []
        assert list(read_recording(path, notes.append)) == MESSAGES[:whole]
        assert bool(notes) == bool(rest)


def test_zeros_left_by_a_power_cut_are_an_unfinished_end(path):
    path.write_bytes(path.read_bytes()[:-10] + bytes(4096))
    assert list(read_recording(path)) == MESSAGES[:2]


def test_damage_costs_only_the_message_that_it_touches(path):
    data = path.read_bytes()
    each = (len(data) - 20) // 3
    for place in range(20 + each, 20 + 2 * each):
        path.write_bytes(data[:place] + bytes([data[place] ^ 0x80]) + data[place + 1 :])
        found = []
        with pytest.raises(InputError, match=f"{each} damaged bytes"):
            found.extend(read_recording(path))
        assert found == MESSAGES[::2]


def test_a_later_version_asks_for_an_upgrade(path):
    path.write_bytes(path.read_bytes().replace(b"\n\1\0\0\0", b"\n\2\0\0\0", 1))
    with pytest.raises(InputError, match="version 2; upgrade"):
        list(read_recording(path))


def test_a_recording_is_not_overwritten_by_accident(path):
    with pytest.raises(InputError, match="--force"):
        RecordingWriter(path)
    assert list(read_recording(path)) == MESSAGES


def damaged(tmp_path, flipped):
    """The offsets that can be read from 1,000 messages, with one bit flipped in each of these."""
    path, rng = tmp_path / "damaged.sdrec", np.random.default_rng(0)
    with RecordingWriter(path) as recording:
        for number in range(1000):
            recording.write([b"topic", rng.bytes(100)], number)
    data, found = bytearray(path.read_bytes()), []
    each = (len(data) - 20) // 1000
    for number in flipped:
        data[20 + number * each + rng.integers(each)] ^= 1 << rng.integers(8)
    path.write_bytes(data)
    with pytest.raises(InputError, match=f"{each * len(flipped):,} damaged bytes"):
        found.extend(message.offset_ns for message in read_recording(path, pytest.fail))
    return found


@pytest.mark.parametrize("flipped", [range(10, 111), range(950, 1000), [999], range(0, 1000, 2)])
def test_any_amount_of_damage_anywhere_costs_only_those_messages(tmp_path, flipped):
    assert damaged(tmp_path, flipped) == [n for n in range(1000) if n not in flipped]


def test_an_impossible_time_is_damage(tmp_path):
    with RecordingWriter(path := tmp_path / "edited.sdrec") as recording:
        for offset_ns in (0, 2**64 - 1, 2**62, 5):
            recording.write([b"frame"], offset_ns)
    found = []
    with pytest.raises(InputError, match="damaged"):
        found.extend(message.offset_ns for message in read_recording(path))
    assert found == [0, 5]


def test_messages_forged_inside_one_another_are_given_up_on(path):
    data = b"x"
    for _ in range(1000):
        data = b"\xa5MSG" + struct.pack("<IQQIQ", 0, 20 + len(data), 0, 1, len(data)) + data
    path.write_bytes(path.read_bytes() + data)
    with pytest.raises(InputError, match="too damaged to read past message 3"):
        list(read_recording(path))
