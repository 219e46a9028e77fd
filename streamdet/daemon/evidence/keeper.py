"""Keeps the frames that are worth labelling.

A worker only adds a reference to the backlog. All else is done on one thread, within a share of a
core. That includes the search for close calls, which at a lower threshold would slow the workers.
"""

import errno
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count

from streamdet.config.schema import EvidenceConfig, InputConfig
from streamdet.daemon.budget import CpuBudget
from streamdet.daemon.evidence.backlog import Backlog
from streamdet.daemon.evidence.folder import EvidenceFolder
from streamdet.daemon.evidence.likeness import KeptObjects, describe
from streamdet.daemon.snapshot import Snapshot
from streamdet.errors import InputError
from streamdet.labels.writing import LabelledPicture
from streamdet.logs import Throttle
from streamdet.media.images import encode_image
from streamdet.processing.processor import FrameProcessor
from streamdet.processing.settings import SearchSettings
from streamdet.results import Detection
from streamdet.wire.frames import Frame
from streamdet.wire.results import Result
from streamdet.workers.threads import ThreadPool

OUTCOMES = ("kept", "empty", "near_copy", "busy", "too_large", "disk_full", "error")
CPU_SHARE = 0.05  # of one core, for all inputs together
CLOSE_ODDS = 4  # by default a close call has at least 1/4 of the threshold's odds
_BURST_S = 0.1
_POLL_S = 0.05
_DELIVERY_S = 0.001  # for a result to leave the machine


@dataclass(slots=True)
class Tally:
    """One input's counts. At rest, each frame processed has exactly one outcome."""

    outcomes: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(OUTCOMES, 0)))
    evicted: int = 0
    bytes: int = 0


@dataclass(frozen=True, slots=True)
class Plan:
    """One input's evidence under one config."""

    config: EvidenceConfig
    search: FrameProcessor | None  # for close calls


class EvidenceKeeper:
    def __init__(self) -> None:
        self.tallies: dict[str, Tally] = {}
        self._plans: Mapping[str, Plan] = {}
        self._backlog = Backlog(lambda snapshot: self._count(snapshot, "busy"))
        self._searches = ThreadPool(1)  # never started: it makes and warms up the detectors
        self._numbers = count(1)
        self._counting = threading.Lock()
        self._throttle = Throttle()
        self._wanted, self._stopping = threading.Event(), threading.Event()
        self._published = threading.Event()
        # The thread's own.
        self._opened: Mapping[str, Plan] = {}
        self._folders: dict[str, tuple[EvidenceFolder, KeptObjects]] = {}
        self.thread = threading.Thread(target=self._run, name="evidence", daemon=True)

    def prepare(
        self, inputs: Sequence[InputConfig], settings: Mapping[str, SearchSettings]
    ) -> dict[str, Plan]:
        """Do the slow work for a config, and disturb nothing in use."""
        configs = {entry.name: entry.evidence for entry in inputs if entry.evidence}
        lowered = {name: _lowered(settings[name], config) for name, config in configs.items()}
        searches = self._searches.prepare({name: own for name, own in lowered.items() if own})
        return {name: Plan(config, searches.get(name)) for name, config in configs.items()}

    def apply(self, plans: Mapping[str, Plan]) -> None:
        self.tallies = {name: Tally() for name in plans} | self.tallies
        self._plans = plans
        if plans:
            self._wanted.set()

    def see(self, result: Result, frame: Frame, settings: SearchSettings) -> None:
        """The publisher's watcher."""
        if result["input"] in self._plans:
            self._backlog.add(Snapshot(next(self._numbers), time.time(), result, frame, settings))
            self._published.set()

    def stop(self, timeout_s: float) -> None:
        """Work through the backlog at full speed, for that long at most."""
        self._stopping.set()
        self._wanted.set()
        if self.thread.is_alive():
            self.thread.join(timeout_s)

    def _run(self) -> None:
        budget = CpuBudget(CPU_SHARE, _BURST_S)
        while self._wanted.wait():
            stopping = self._stopping.is_set()
            snapshot = self._backlog.take() if stopping or self._await_turn(budget) else None
            if self._opened is not self._plans:
                self._open(self._plans)
            if snapshot:
                with budget.spending(), self._surviving(snapshot.key[0], snapshot):
                    self._count(snapshot, self._examine(snapshot))
            elif stopping:
                return

    def _await_turn(self, budget: CpuBudget) -> bool:
        """Work starts just after a result has gone out, when the next frame is furthest away."""
        if not budget.allows():
            self._stopping.wait(_POLL_S)
            return False
        self._published.clear()
        if self._published.wait(_POLL_S):
            time.sleep(_DELIVERY_S)
        return True

    def _open(self, plans: Mapping[str, Plan]) -> None:
        """At once, so that a folder that cannot be used is reported before any frame is lost."""
        before, self._opened, self._folders = self._folders, plans, {}
        for name, plan in plans.items():
            folder = EvidenceFolder(plan.config.folder, plan.config.max_bytes)
            same = name in before and before[name][0].path == folder.path
            self._folders[name] = folder, before[name][1] if same else KeptObjects()
            with self._surviving(name):
                folder.tidy()

    def _examine(self, snapshot: Snapshot) -> str:
        input, source = snapshot.key
        if input not in self._opened:  # a reload has turned it off
            return "busy"
        (folder, kept), search = self._folders[input], self._opened[input].search
        pixels, detections = snapshot.pixels(), snapshot.detections
        weaker = search.process(Frame(source, 0, pixels, bgr=True)).detections if search else []
        close_calls = [one for one in weaker if not _reported(one, detections)]
        if not (detections or close_calls):
            return "empty"
        invalid_value = snapshot.settings.invalid_value
        new = kept.new_among(describe(source, pixels, detections + close_calls, invalid_value))
        if not len(new):
            return "near_copy"
        (rows, cols), (suffix, image) = pixels.shape[:2], encode_image(pixels)
        picture = LabelledPicture(snapshot.stem + suffix, cols, rows, detections, None, close_calls)
        if not folder.add(picture, image):
            self._warn(input, "too_large", f"a frame of {len(image):,} bytes is over max_bytes")
            return "too_large"
        kept.add(new)
        return "kept"

    @contextmanager
    def _surviving(self, input: str, snapshot: Snapshot | None = None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = error.__cause__ or error
            full = isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT)
            outcome = "disk_full" if full else "error"
            bug = None if isinstance(error, OSError | InputError) else error
            self._warn(input, outcome, str(error), bug)
            if snapshot:
                self._count(snapshot, outcome)
        if input in self._folders:
            (folder, _), tally = self._folders[input], self.tallies[input]
            tally.bytes, tally.evicted = folder.bytes, tally.evicted + folder.evicted
            folder.evicted = 0

    def _warn(self, input: str, outcome: str, why: str, error: Exception | None = None) -> None:
        text = f"input {input!r}: cannot keep evidence ({outcome}): {why}"
        self._throttle.warn((input, outcome), lambda: text, error, input=input)

    def _count(self, snapshot: Snapshot, outcome: str) -> None:
        with self._counting:
            self.tallies[snapshot.key[0]].outcomes[outcome] += 1


def _lowered(settings: SearchSettings, config: EvidenceConfig) -> SearchSettings | None:
    """The search for close calls, with the banks for which there can be any."""
    floors = {}
    for name, bank in settings.banks.items():
        threshold = bank.threshold if (own := settings.floor(name)) is None else own
        floor = config.close_calls_from
        floor = threshold / (threshold + CLOSE_ODDS * (1 - threshold)) if floor is None else floor
        if floor < threshold:
            floors[name] = floor
    banks = {name: settings.banks[name] for name in floors}
    return replace(settings, banks=banks, min_confidence=floors) if floors else None


def _reported(one: Detection, detections: Sequence[Detection]) -> bool:
    return any(
        max(abs(one.x - found.x), abs(one.y - found.y)) < min(found.width, found.height) / 2
        for found in detections
    )
