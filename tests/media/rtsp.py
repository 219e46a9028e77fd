"""A network camera on loopback: a real RTSP server, and a thread that feeds it H.264."""

import json
import subprocess
import threading
from contextlib import suppress
from itertools import count
from urllib.parse import quote

import av

from tests.daemon.harness import free_port
from tests.programs import program

PASSWORD = "s3cret#word"
RATE_HZ = 20


class Camera:
    """Shows `picture(n)` as its frame number n."""

    def __init__(self, folder, picture):
        self.host = f"127.0.0.1:{free_port()}"
        self.url = f"rtsp://admin:{quote(PASSWORD)}@{self.host}/yard"
        self.frames_shown = 0
        self._picture, self._closed = picture, threading.Event()
        self._config = folder / "mediamtx.yml"
        rights = [{"action": "publish"}, {"action": "read"}]
        config = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {
            "rtspAddress": self.host,
            "rtspTransports": ["tcp"],
            "authInternalUsers": [{"user": "admin", "pass": PASSWORD, "permissions": rights}],
            "paths": {"yard": {}},
        }
        self._config.write_text(json.dumps(config))
        self.start()
        self._feeder = threading.Thread(target=self._feed)
        self._feeder.start()

    def start(self):
        command = [program("mediamtx"), self._config]
        self._server = subprocess.Popen(command, cwd=self._config.parent)

    def kill(self):
        self._server.kill()
        self._server.wait()

    def close(self):
        self._closed.set()
        self.kill()
        self._feeder.join()

    def _feed(self):
        while not self._closed.wait(0.1):
            with suppress(av.FFmpegError):
                self._publish()

    def _publish(self):
        with av.open(self.url, "w", "rtsp", {"rtsp_transport": "tcp"}) as container:
            rows, cols = self._picture(0).shape
            options = {"tune": "zerolatency", "preset": "ultrafast", "g": "5", "qp": "10"}
            stream = container.add_stream("libx264", RATE_HZ, options, width=cols, height=rows)
            for pts in count():
                frame = av.VideoFrame.from_ndarray(self._picture(self.frames_shown), "gray")
                frame.pts = pts
                container.mux(stream.encode(frame))
                self.frames_shown += 1
                if self._closed.wait(1 / RATE_HZ):
                    return
