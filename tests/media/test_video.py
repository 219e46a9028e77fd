import select
import socket

import av
import cv2
import numpy as np
import pytest

from streamdet import InputError
from streamdet.media import read_frames
from tests import scenes

FRAMES = [scenes.scene([("alpha", 5 + i, 9)], (48, 80), seed=i) for i in range(30)]


def write(path, codec, pixel_format="yuv420p", rotation=0, **options):
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, 25, width=80, height=48, pix_fmt=pixel_format)
        if rotation:
            stream.set_display_rotation(rotation)
        for pixels in FRAMES:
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
