import select
import socket
from concurrent.futures import ThreadPoolExecutor

import av
import cv2
import numpy as np
import pytest

from streamdet import InputError
from streamdet.media import read_frames
from streamdet.media.files import media_files
from tests import scenes

FRAMES = [scenes.scene([("alpha", 5 + i, 9)], (48, 80), seed=i) for i in range(30)]
NOISE = np.random.default_rng(0).integers(0, 256, (30, 48, 80), np.uint8)  # outweighs any header


def write(
    path, codec, pixel_format="yuv420p", rotation=0, flips=(), format=None, frames=FRAMES, **options
):
    with av.open(path, "w", format, options=options) as container:
        stream = container.add_stream(codec, 25, width=80, height=48, pix_fmt=pixel_format)
        if rotation or flips:
            stream.set_display_rotation(rotation, **dict.fromkeys(flips, True))
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "gray")))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mts", "libx264"),
        ("a.h264", "libx264"),
        ("a.mpg", "mpeg2video"),
        ("a.avi", "mpeg4"),
        ("a.webm", "libvpx"),
    ],
)
def test_common_containers_give_every_frame(tmp_path, name, codec):
    frames = [frame.pixels for frame in read_frames(write(tmp_path / name, codec))]
    assert np.shape(frames) == (30, 48, 80, 3)
    assert np.abs(np.array(frames)[..., 1] - np.array(FRAMES, float)).mean() < 8


def test_a_tag_that_is_not_utf_8_does_no_harm(tmp_path):
    data = write(path := tmp_path / "a.avi", "mpeg4").read_bytes()
    assert b"Lavf" in data
    path.write_bytes(data.replace(b"Lavf", "Café".encode("cp1252")))
    assert len(list(read_frames(path))) == 30


def test_motion_jpeg_is_every_picture_in_the_file(tmp_path):
    pictures = [cv2.imencode(".jpg", frame)[1].tobytes() for frame in FRAMES]
    (tmp_path / "a.mjpeg").write_bytes(b"".join(pictures))
    assert len(list(read_frames(tmp_path / "a.mjpeg"))) == 30


def test_a_phones_video_is_turned_as_players_turn_it(tmp_path):
    path = write(tmp_path / "a.mov", "png", "gray", rotation=90)
    played = cv2.VideoCapture(str(path)).read()[1][..., 0]
    assert played.shape == (80, 48)
    np.testing.assert_array_equal(next(read_frames(path)).pixels, played)


@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
@pytest.mark.parametrize(("flip", "mirror"), [("hflip", np.fliplr), ("vflip", np.flipud)])
def test_a_mirrored_video_is_mirrored_after_it_is_turned(tmp_path, rotation, flip, mirror):
    path = write(tmp_path / "a.mov", "png", "gray", rotation, [flip])
    shown = mirror(np.rot90(FRAMES[0], rotation // 90))
    np.testing.assert_array_equal(next(read_frames(path)).pixels, shown)


@pytest.mark.parametrize(
    ("format", "codec"),
    [
        ("flv", "libx264"),
        ("mxf", "mpeg2video"),
        ("asf", "wmv2"),
        ("h264", "libx264"),
        ("hevc", "libx265"),
        ("ogg", "libvpx"),
        ("nut", "ffv1"),
        ("ivf", "libvpx"),
    ],
)
def test_a_video_is_known_by_its_content(tmp_path, format, codec):
    write(tmp_path / "clip.dat", codec, format=format)
    assert len(list(read_frames(tmp_path))) == 30


def test_other_files_that_ffmpeg_opens_are_passed_over(tmp_path):
    video = write(tmp_path / "a.m2ts", "libx264")
    (tmp_path / "a.txt").write_text("0 0.5 0.5 0.1 0.1\n" * 500)
    (tmp_path / "a.ts").write_text("export const a = 1;\n")
    (tmp_path / "a.svg").write_text('<?xml version="1.0"?>\n<svg width="9" height="9"></svg>\n')
    (tmp_path / "a.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nA van\n")
    (tmp_path / "a.list").write_text("ffconcat version 1.0\nfile a.m2ts\n")
    (tmp_path / "a.bin").write_bytes(bytes(4000))
    np.savez(tmp_path / "a.npz", *[cv2.imencode(".jpg", frame)[1] for frame in FRAMES])
    assert media_files(tmp_path) == [video]


def cut(data):
    return data[: len(data) * 6 // 10 + 7]


def hole(data):
    start, count = len(data) // 2, len(data) // 10
    return data[:start] + bytes(count) + data[start + count :]


def outcome(path):
    """How many frames are given, and whether damage is then reported."""
    count = 0
    try:
        for _ in read_frames(path):
            count += 1
    except InputError as error:
        assert f"damaged or cut short, and gave {count} frames" in str(error)
        return count, True
    return count, False


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format", "harms"),
    [
        ("a.mkv", "mjpeg", "yuvj420p", [hole, cut]),
        ("a.avi", "mpeg4", "yuv420p", [hole, cut]),
        ("a.wmv", "wmv2", "yuv420p", [hole, cut]),
        ("a.mpg", "mpeg2video", "yuv420p", [hole, cut]),
        ("a.ts", "libx264", "yuv420p", [hole, cut]),
        ("a.y4m", "rawvideo", "yuv420p", [hole, cut]),
        ("a.gif", "gif", "rgb8", [cut]),
        ("a.mjpeg", "mjpeg", "yuvj420p", [cut]),
    ],
)
def test_damage_is_reported_after_the_frames(
    tmp_path, capfd, caplog, name, codec, pixel_format, harms
):
    data = write(path := tmp_path / name, codec, pixel_format, frames=NOISE).read_bytes()
    assert outcome(path) == (30, False)
    capfd.readouterr()
    for harm in harms:
        path.write_bytes(harm(data))
        count, reported = outcome(path)
        assert reported and count >= 5
    assert capfd.readouterr().err == caplog.text == ""


def test_a_gap_in_a_transport_stream_costs_no_later_frame(tmp_path):
    data = write(path := tmp_path / "a.ts", "libx264").read_bytes()
    place = len(data) // 376 * 188
    path.write_bytes(data[:place] + bytes(1880) + data[place:])
    assert outcome(path) == (30, True)


def test_a_capture_that_starts_midway_is_not_damaged(tmp_path):
    data = write(path := tmp_path / "a.ts", "mpeg2video").read_bytes()
    path.write_bytes(data[1001:])
    count, reported = outcome(path)
    assert count >= 18 and not reported


def test_a_cameras_broken_metadata_is_no_damage(tmp_path):
    data = write(path := tmp_path / "a.h264", "libx264").read_bytes()
    short_sei, p_slice = b"\0\0\1\x06\x05\x40abcd\x80", b"\0\0\1\x41"
    assert p_slice in data
    path.write_bytes(data.replace(p_slice, short_sei + p_slice))
    assert outcome(path) == (30, False)


def test_damage_is_laid_to_its_own_file_among_threads(tmp_path):
    good, bad = write(tmp_path / "good.mkv", "mjpeg", "yuvj420p"), tmp_path / "bad.mkv"
    bad.write_bytes(cut(good.read_bytes()))
    with ThreadPoolExecutor(4) as pool:
        reported = [reported for _, reported in pool.map(outcome, [good, bad] * 10)]
    assert reported == [False, True] * 10


@pytest.mark.parametrize("options", [{}, {"movflags": "faststart"}])
def test_a_cut_mp4_says_so(tmp_path, options):
    path = write(tmp_path / "a.mp4", "mpeg4", **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match=r"a\.mp4.*cut short"):
        list(read_frames(path))


@pytest.mark.parametrize(
    "playlist",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nhttp://127.0.0.1:{}/a.ts\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile other.avi\n",
        "v=0\nc=IN IP4 127.0.0.1\nm=video {} RTP/AVP 96\na=rtpmap:96 H264/90000\n",
    ],
)
def test_a_playlist_under_a_videos_name_opens_nothing(tmp_path, playlist):
    write(tmp_path / "other.avi", "mpeg4")
    with socket.create_server(("127.0.0.1", 0)) as server:
        (tmp_path / "a.mp4").write_text(playlist.format(server.getsockname()[1]))
        with pytest.raises(InputError):
            list(read_frames(tmp_path / "a.mp4"))
        assert select.select([server], [], [], 0)[0] == []
