"""A LivePage with stand-ins for the daemon around it, and for the `time` module."""

import json
import time
from email.message import Message
from types import SimpleNamespace

from streamdet.daemon.http import Request
from streamdet.daemon.live.page import LivePage
from streamdet.daemon.metrics import Status
from streamdet.daemon.streams import Stream, Topic, Totals
from streamdet.processing.settings import SearchSettings
from streamdet.results import Detection
from streamdet.wire.frames import Frame
from streamdet.wire.results import build_result


def found(x, y=30, confidence=0.9, width=20, height=10, **more):
    return Detection("alpha", x, y, width, height, confidence, 0.9, **more)


class Rig:
    def __init__(self):
        self.now_s, self.cpu_s = 1000.0, 0.0
        self.running = False  # whether real time passes too
        self.input = SimpleNamespace(name="in", streams={}, totals=Totals())
        config = SimpleNamespace(bind=[])
        self.input.setup = SimpleNamespace(settings=SearchSettings({}), config=config)
        self.input.unnamed = Stream(self.input, "", Topic())
        self.publisher = SimpleNamespace(run_id="run", watchers=())
        links = {0: (SimpleNamespace(address="tcp://127.0.0.1:5555"), self.input)}
        status = Status()
        status.phase = "ready"
        receiver = SimpleNamespace(inputs={"in": self.input}, links=links)
        self.page = LivePage(status, receiver, self.publisher)
        self.routes = self.page.routes(None)

    def monotonic(self):
        return self.now_s + self.running * time.monotonic()

    time = monotonic

    def thread_time(self):
        return self.cpu_s

    def wait(self, seconds):
        """Let time pass at once, with the daemon's ticks."""
        for _ in range(round(seconds / 0.1)):
            self.now_s += 0.1
            self.page.tend()

    def publish(self, pixels, detections=(), source="cam", seq=0):
        stream = self.input.streams.setdefault(source, Stream(self.input, source, Topic()))
        stream.received, stream.processed = stream.received + 1, stream.processed + 1
        result = build_result(detections, source=source, seq=seq, banks={}, input="in")
        for watcher in self.publisher.watchers:
            watcher(result, Frame(source, seq, pixels), self.input.setup.settings)

    def get(self, path, **query):
        return self.routes[path](Request("", {k: str(v) for k, v in query.items()}, Message()))

    def state(self, **query):
        self.now_s += 0.5
        return json.loads(self.get("/live/state", **query).body)

    def frame(self, source="cam", after=0):
        return self.get("/live/frame", input="in", source=source, after=after)
