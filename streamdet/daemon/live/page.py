"""The live page's routes.

The browser asks, and asks again only once answered, so a slow one falls behind on nothing. What
is drawn for one page is shared with the others, and all drawing shares one budget of CPU time.
"""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.resources import files
from typing import Any
from weakref import WeakKeyDictionary

from pydantic_core import to_json

from streamdet.daemon.budget import CpuBudget
from streamdet.daemon.http import Request, Response, Route
from streamdet.daemon.live import pictures, state
from streamdet.daemon.live.access import guarded
from streamdet.daemon.live.pulse import Pulse
from streamdet.daemon.live.recent import Recent
from streamdet.daemon.live.shelf import HOLD_S, Shelf
from streamdet.daemon.live.watch import Drawn, View, Watch
from streamdet.daemon.metrics import Status
from streamdet.daemon.publisher import Publisher
from streamdet.daemon.receiver import Receiver
from streamdet.daemon.snapshot import Key, Snapshot
from streamdet.daemon.streams import Stream
from streamdet.drawing.colours import Colour, css

CPU_SHARE = 0.05  # of one core, however many pages and sources there are
# Each a little under the page's own period, so that a lone page never gets the same reply twice.
_STATE_EVERY_S = 0.4
_PICTURE_EVERY_S = 0.08
_PULSE_EVERY_S = 0.25
_BURST_S = 0.02
_CHIP_FRAMES = 4  # cut up for each state; the other streams wait their turn
_SCRIPTS = ("page", "panel", "picture", "captions", "recent", "text")
_FILES = {
    "/": ("index.html", "text/html"),
    "/live/page.css": ("page.css", "text/css"),
    **{f"/live/{name}.js": (f"{name}.js", "text/javascript") for name in _SCRIPTS},
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
}


class LivePage:
    def __init__(self, status: Status, receiver: Receiver, publisher: Publisher) -> None:
        self._status, self._receiver, self._run_id = status, receiver, publisher.run_id
        self._watch = Watch(publisher)
        self._recent, self._shelf = Recent(), Shelf()
        self._pulses: WeakKeyDictionary[Stream, Pulse] = WeakKeyDictionary()
        self._colours: Mapping[str, Colour] = {}
        self._lock = threading.Lock()  # guards all of these but the watch
        self._budget = CpuBudget(CPU_SHARE, _BURST_S)
        self._state, self._state_at, self._pulses_at = b"", 0.0, 0.0
        self._turn = 0

    def routes(self, token: str | None) -> dict[str, Route]:
        """The page's routes: for those who have `token`, or with None for everyone."""
        routes = {path: _file(*entry) for path, entry in _FILES.items()}
        routes |= {
            "/live/state": self._serve_state,
            "/live/frame": self._serve_frame,
            "/live/kept/frame": self._of_kept(self._kept_frame),
            "/live/kept/close-up": self._of_kept(self._kept_close_up),
            "/live/kept/download": self._of_kept(self._kept_archive),
        }
        return {path: guarded(route, token) for path, route in routes.items()} if token else routes

    def tend(self) -> None:
        """Take the streams' pulses, and let go of frames that no page wants. Call it often."""
        unwatched_s = self._watch.lapse()
        # Not waiting for the lock, since the caller has signals to answer.
        if time.monotonic() > self._pulses_at + _PULSE_EVERY_S and self._lock.acquire(False):
            try:
                self._take_pulses()
                if unwatched_s > HOLD_S:
                    self._shelf.clear()
            finally:
                self._lock.release()

    def _take_pulses(self) -> dict[Key, Stream]:
        now = self._pulses_at = time.monotonic()
        streams = state.shown_streams(list(self._receiver.inputs.values()))
        for stream in streams.values():
            if stream not in self._pulses:
                self._pulses[stream] = Pulse(now)
            self._pulses[stream].take(stream, now)
        return streams

    @contextmanager
    def _drawing(self) -> Iterator[None]:
        with self._lock, self._budget.spending():
            yield

    def _serve_frame(self, request: Request) -> Response:
        """204 if there is nothing newer than `after`; 429 if there is, but no time to draw it."""
        query = request.query
        view = self._watch.views.get((query.get("input", ""), query.get("source", "")), View())
        view.shown_at = time.monotonic()
        side = pictures.LARGE_FRAME_SIDE if query.get("large") else pictures.FRAME_SIDE
        after = _number(query.get("after", ""))
        with self._drawing():
            latest, drawn, now = view.latest, view.drawn.get(side, Drawn()), time.monotonic()
            if latest and latest.number != drawn.number and now > drawn.at + _PICTURE_EVERY_S:
                if self._budget.allows():
                    body = pictures.frame_reply(latest, side)
                    drawn = view.drawn[side] = Drawn(latest.number, body, now)
                elif drawn.number <= max(after, 0) or now > drawn.at + 2:
                    return Response(b"", 429)
        if not drawn.body or drawn.number <= after:
            return Response(b"", 204)
        return Response(drawn.body, 200, "application/octet-stream", _HEADERS)

    def _of_kept(self, answer: Callable[[Snapshot, Mapping[str, str]], Response]) -> Route:
        """A route about the frame of an entry. Someone has clicked, so it is never put off."""

        def serve(request: Request) -> Response:
            with self._drawing():
                snapshot = self._shelf.get(_number(request.query.get("frame", "")))
                if snapshot is None or request.query.get("run") != self._run_id:
                    return Response(b"The daemon no longer has that frame.\n", 404)
                return answer(snapshot, request.query)

        return serve

    def _kept_frame(self, snapshot: Snapshot, query: Mapping[str, str]) -> Response:
        body = pictures.frame_reply(snapshot, pictures.LARGE_FRAME_SIDE)
        return Response(body, 200, "application/octet-stream", _HEADERS)

    def _kept_close_up(self, snapshot: Snapshot, query: Mapping[str, str]) -> Response:
        detections, index = snapshot.detections, _number(query.get("index", ""))
        if not 0 <= index < len(detections):
            return Response(b"That frame has no such detection.\n", 404)
        body = pictures.close_up(
            snapshot.pixels(),
            detections[index],
            self._colours,
            snapshot.settings.invalid_value,
            pictures.CLOSE_UP_SIDE,
        )
        return Response(body, 200, "image/jpeg", _HEADERS)

    def _kept_archive(self, snapshot: Snapshot, query: Mapping[str, str]) -> Response:
        name = "labels.json" if query.get("labels") == "coco" else "labels.csv"
        saving = {"Content-Disposition": f'attachment; filename="{snapshot.stem}.zip"'}
        return Response(pictures.archive(snapshot, name), 200, "application/zip", _HEADERS | saving)

    def _serve_state(self, request: Request) -> Response:
        self._watch.renew()
        with self._drawing():
            self._shelf.hold(map(_number, request.query.get("hold", "").split(",")))
            if not self._state or time.monotonic() > self._state_at + _STATE_EVERY_S:
                self._state, self._state_at = to_json(self._describe()), time.monotonic()
            return Response(self._state, 200, "application/json", _HEADERS)

    def _describe(self) -> dict[str, Any]:
        streams, views, now = self._take_pulses(), self._watch.views, time.monotonic()
        for key in views.copy().keys() - streams.keys():
            views.pop(key, None)
        banks = state.bank_figures(list(self._receiver.inputs.values()))
        self._colours = state.colours(banks)
        self._recent.keep_only(streams)
        self._cut_chips()
        self._shelf.relist(entry["frame"] for entry in self._recent.entries)
        addresses: dict[str, list[str]] = {}
        for link, input in list(self._receiver.links.values()):
            addresses.setdefault(input.name, []).append(link.address)
        return {
            "run_id": self._run_id,
            "phase": self._status.phase if self._status.healthy else "unhealthy",
            "reload_failed": not self._status.last_reload_successful,
            "unix_s": time.time(),
            "clock_s": now,
            "since_unix_s": self._watch.since_unix_s,
            "gap_unix_s": self._watch.gap_unix_s,
            "streams": [
                state.stream_figures(
                    stream, self._pulses[stream], views.get(key), addresses.get(key[0], []), now
                )
                for key, stream in streams.items()
            ],
            "recent": self._recent.entries,
            "banks": banks,
            "colours": [(label, css(colour)) for label, colour in self._colours.items()],
        }

    def _cut_chips(self) -> None:
        views = list(self._watch.views.values())
        start, cut = self._turn % max(len(views), 1), 0
        for view in views[start:] + views[:start]:
            # Frames stop at one burst, so they cannot starve the chips.
            if cut == _CHIP_FRAMES or not self._budget.allows(bursts=2):
                break
            self._turn += 1
            if found := view.found:
                emptied, view.found, view.emptied, cut = view.emptied, None, False, cut + 1
                if self._recent.add(found, self._colours, emptied):
                    self._shelf.add(found)


def _number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 20 else -1


def _file(name: str, kind: str) -> Route:
    body = (files(__package__) / "static" / name).read_bytes()
    return lambda request: Response(body, 200, f"{kind}; charset=utf-8", _HEADERS)
