"""The live page's routes.

The browser asks, and asks again only once answered, so a slow one falls behind on nothing. What
is drawn for one page is shared with the others, and all drawing shares one budget of CPU time.
"""

import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

from pydantic_core import to_json

from streamdet.daemon.http import Request, Response, Route
from streamdet.daemon.live.access import guarded
from streamdet.daemon.live.pictures import jpeg
from streamdet.daemon.live.recent import Recent
from streamdet.daemon.live.watch import Key, Snapshot, View, Watch
from streamdet.daemon.metrics import Status
from streamdet.daemon.publisher import Publisher
from streamdet.daemon.receiver import Receiver
from streamdet.daemon.streams import Stream

CPU_SHARE = 0.05  # of one core, however many pages and sources there are
MAX_BOXES = 200
# Each a little under the page's own period, so that a lone page never gets the same reply twice.
_STATE_EVERY_S = 0.4
_PICTURE_EVERY_S = 0.08
_BURST_S = 0.02  # CPU time that may be spent at once
_CHIP_FRAMES = 4  # cut up for each state; the other streams wait their turn
_BOX_KEYS = ("label", "x", "y", "width", "height", "angle", "confidence", "track", "coasting")
_FILES = {
    "/": ("index.html", "text/html"),
    "/live/page.css": ("page.css", "text/css"),
    **{f"/live/{n}.js": (f"{n}.js", "text/javascript") for n in ("page", "panel", "text")},
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
}


class LivePage:
    def __init__(self, status: Status, receiver: Receiver, publisher: Publisher) -> None:
        self._status, self._receiver, self._run_id = status, receiver, publisher.run_id
        self._watch = Watch(publisher)
        self._recent = Recent()
        self._lock = threading.Lock()
        self._rested_at = 0.0  # when the drawing done so far is paid for
        self._state, self._state_at = b"", 0.0
        self._turn = 0

    def routes(self, token: str | None) -> dict[str, Route]:
        """The page's routes: for those who have `token`, or with None for everyone."""
        routes = {path: _file(*entry) for path, entry in _FILES.items()}
        routes |= {"/live/state": self._serve_state, "/live/frame": self._serve_frame}
        return {path: guarded(route, token) for path, route in routes.items()} if token else routes

    def tend(self) -> None:
        """Let go of every picture once the last page has closed. Call it often."""
        if self._watch.lapse() and self._state:
            self._recent, self._state = Recent(), b""

    @contextmanager
    def _drawing(self) -> Iterator[None]:
        with self._lock:
            start = time.thread_time()
            try:
                yield
            finally:
                cost_s = time.thread_time() - start
                self._rested_at = max(self._rested_at, time.monotonic()) + cost_s / CPU_SHARE

    def _affordable(self, bursts: int = 1) -> bool:
        return self._rested_at - time.monotonic() < bursts * _BURST_S / CPU_SHARE

    def _serve_frame(self, request: Request) -> Response:
        """A line of JSON and then a JPEG file, so that the boxes always belong to the picture.

        204 if there is nothing newer than `after`; 429 if there is, but no time to draw it.
        """
        query = request.query
        view = self._watch.views.get((query.get("input", ""), query.get("source", "")), View())
        view.shown_at = time.monotonic()
        with self._drawing():
            latest, now = view.latest, time.monotonic()
            if latest and latest.number != view.drawn[0] and now > view.drawn_at + _PICTURE_EVERY_S:
                if self._affordable():
                    view.drawn, view.drawn_at = (latest.number, _draw(latest)), now
                elif query.get("after") == str(view.drawn[0]) or not view.drawn[0]:
                    return Response(b"", 429)
        number, body = view.drawn
        if not body or query.get("after") == str(number):
            return Response(b"", 204)
        return Response(body, 200, "application/octet-stream", _HEADERS)

    def _serve_state(self, request: Request) -> Response:
        self._watch.renew()
        with self._drawing():
            if not self._state or time.monotonic() > self._state_at + _STATE_EVERY_S:
                self._state, self._state_at = to_json(self._describe()), time.monotonic()
            return Response(self._state, 200, "application/json", _HEADERS)

    def _describe(self) -> dict[str, Any]:
        inputs, views = list(self._receiver.inputs.values()), self._watch.views
        streams: dict[Key, Stream] = {}
        for input in inputs:
            named = input.streams.copy()
            # The unnamed stream counts bad messages, and stands in for an input with no sender.
            unnamed = {"": input.unnamed} if input.unnamed.received or not named else {}
            streams |= {(input.name, name): s for name, s in sorted((named | unnamed).items())}
        for key in views.copy().keys() - streams.keys():
            views.pop(key, None)
        self._cut_chips()
        banks = {name: bank for i in inputs for name, bank in i.setup.settings.banks.items()}
        return {
            "run_id": self._run_id,
            "phase": self._status.phase if self._status.healthy else "unhealthy",
            "reload_failed": not self._status.last_reload_successful,
            "unix_s": time.time(),
            "clock_s": time.monotonic(),
            "streams": [_figures(stream, views.get(key)) for key, stream in streams.items()],
            "recent": self._recent.entries,
            "banks": [
                {
                    "name": name,
                    "hash": bank.content_hash,
                    "labels": bank.labels,
                    "threshold": bank.threshold,
                    "inputs": [i.name for i in inputs if name in i.setup.settings.banks],
                }
                for name, bank in banks.items()
            ],
        }

    def _cut_chips(self) -> None:
        views = list(self._watch.views.values())
        start, cut = self._turn % max(len(views), 1), 0
        for view in views[start:] + views[:start]:
            # Frames stop at one burst, so they cannot starve the chips.
            if cut == _CHIP_FRAMES or not self._affordable(bursts=2):
                break
            self._turn += 1
            if found := view.found:
                view.found, cut = None, cut + 1
                self._recent.add(found)


def _figures(stream: Stream, view: View | None) -> dict[str, Any]:
    latencies = [view.latencies_s.popleft() for _ in range(len(view.latencies_s))] if view else []
    silent_s = time.monotonic() - stream.last_frame_at
    return {
        "input": stream.input.name,
        "source": stream.source,
        "processed": stream.processed,
        "dropped": {reason: count for reason, count in stream.dropped.items() if count},
        "missing": stream.missing,
        "silent_s": silent_s if stream.last_frame_unix_s else None,
        "median_s": statistics.median(latencies) if latencies else None,
        "worst_s": max(latencies, default=None),
    }


def _draw(snapshot: Snapshot) -> bytes:
    pixels, detections = snapshot.settings.pixels(snapshot.frame), snapshot.result["detections"]
    header = {
        "number": snapshot.number,
        "seq": str(snapshot.result["seq"]),  # a JavaScript number cannot hold all 64 bits
        "shape": pixels.shape[:2],
        "dtype": pixels.dtype.name,
        "roi": snapshot.settings.roi,
        "found": len(detections),
        "boxes": [{key: found.get(key) for key in _BOX_KEYS} for found in detections[:MAX_BOXES]],
    }
    return b"\n".join([to_json(header), jpeg(pixels, snapshot.settings.invalid_value)])


def _file(name: str, kind: str) -> Route:
    body = (files(__package__) / "static" / name).read_bytes()
    return lambda request: Response(body, 200, f"{kind}; charset=utf-8", _HEADERS)
