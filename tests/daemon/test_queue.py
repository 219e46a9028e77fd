"""The queue and the publisher together, driven by hand as a worker pool would."""

import threading
import time
from queue import SimpleQueue
from weakref import WeakValueDictionary

import numpy as np
import pytest

from streamdet.config.schema import InputConfig, LimitsConfig
from streamdet.daemon import streams
from streamdet.daemon.publisher import MAX_ATTEMPTS, Publisher
from streamdet.daemon.queue import BLOCK_FRAMES, BURST_S, FrameQueue
from streamdet.daemon.streams import Input, Setup, Totals
from streamdet.daemon.waiting import Waiters
from streamdet.processing.processor import Findings
from streamdet.processing.settings import SearchSettings
from streamdet.results import Detection
from streamdet.wire.formats import Parser
from streamdet.wire.frames import BadFrame, Frame
from streamdet.wire.results import decode_result

PIXELS = np.zeros((100, 100), np.uint8)


class Rig:
    def __init__(self, overload="latest", slots=2, max_age_s=600.0, **limits):
        config = InputConfig(name="in", overload=overload, max_age_s=max_age_s, tracking=True)
        setup = Setup(config, LimitsConfig(**limits), Parser(), SearchSettings({}), None)
        self.input = Input(setup, WeakValueDictionary(), Totals())
        self.queue = FrameQueue(slots)
        self.publisher = Publisher(self.queue)
        self.publisher.link = self
        self.results = []

    def send(self, parts):
        self.results.append(decode_result(parts))
        return True

    def put(self, source="a", count=1, age_s=0):
        for _ in range(count):
            now = time.monotonic() - age_s
            stream = self.input.stream_for(source, now)
            self.queue.put(stream.admit(Frame(source, None, PIXELS), now))
        return stream

    def take(self, spare=False):
        return self.queue.take(0, spare=spare)

    def finish(self, job, cost_s=0, detections=()):
        job.started_at -= cost_s
        self.publisher.finish(job, Findings(list(detections), False, {}))

    def drain(self, **findings):
        while job := self.take():
            self.finish(job, **findings)


def test_a_full_queue_drops_the_stalest_frames_of_the_flood():
    rig = Rig(queue_bytes=10 * Frame("a", 0, PIXELS).nbytes)
    quiet, flood = rig.put("quiet", 2), rig.put("flood", 100)
    assert rig.input.waiting_frames == 11
    assert (quiet.dropped["queue_full"], flood.dropped["queue_full"]) == (0, 91)
    while job := rig.take():
        rig.finish(job)
    floods = [(r["seq"], r["dropped_before"]) for r in rig.results if r["source"] == "flood"]
    assert floods == [(91, 91), *((seq, 0) for seq in range(92, 100))]
    assert rig.queue.empty


def test_a_frame_larger_than_the_queue_still_gets_through():
    rig = Rig(queue_bytes=1)
    rig.put()
    assert rig.take()


def test_old_frames_are_dropped_with_or_without_a_worker():
    for prompt in (Rig.take, lambda rig: rig.queue.expire()):
        rig = Rig()
        stream = rig.put(count=3, age_s=601)
        assert prompt(rig) is None
        assert (stream.dropped["stale"], rig.input.waiting_bytes, rig.queue.empty) == (3, 0, True)


def test_streams_share_time_and_not_turns():
    rig = Rig(slots=1)
    rig.put("slow", 200), rig.put("quick", 200)
    for _ in range(110):
        job = rig.take()
        rig.finish(job, 100 if job.stream.source == "slow" else 10)
    assert 9 <= sum(result["source"] == "slow" for result in rig.results) <= 12


def test_a_stuck_frame_holds_up_its_own_stream_alone():
    rig = Rig()
    rig.put("a", 50)
    stuck = rig.take()
    rig.put("b", 50)
    while job := rig.take():
        rig.finish(job)
    assert [result["source"] for result in rig.results] == ["b"] * 50
    assert rig.queue.in_flight == 8
    rig.finish(stuck)
    assert [result["seq"] for result in rig.results[50:]] == list(range(8))


def test_block_pauses_the_reader_and_calls_it_back():
    rig, calls = Rig("block"), []
    rig.queue.on_room = lambda: calls.append(rig.input.waiting_frames)
    while rig.queue.has_room(rig.input):
        rig.put(age_s=601)
    while job := rig.take():
        rig.finish(job)
    assert (len(rig.results), calls) == (BLOCK_FRAMES, [BLOCK_FRAMES // 2])


def test_a_lost_frame_is_counted_under_latest():
    rig = Rig()
    stream = rig.put(count=2)
    first, second = rig.take(), rig.take()
    rig.finish(second)
    rig.publisher.lose(first)
    assert [(r["seq"], r["dropped_before"]) for r in rig.results] == [(1, 1)]
    assert stream.dropped["worker_lost"] == 1


def test_a_lost_frame_is_retried_in_its_place_under_block_but_not_for_ever():
    rig = Rig("block")
    stream = rig.put(count=2)
    first, second = rig.take(), rig.take()
    rig.finish(second)
    rig.publisher.lose(first)
    rig.finish(rig.take())
    assert [result["seq"] for result in rig.results] == [0, 1]
    rig.put()
    for _ in range(MAX_ATTEMPTS):
        rig.publisher.lose(rig.take())
    assert (stream.dropped["worker_lost"], rig.queue.empty) == (1, True)


def test_a_watcher_sees_each_result_and_cannot_spoil_it():
    rig, seen = Rig(), []
    rig.publisher.watchers = (lambda *_: 1 / 0, lambda *args: seen.append(args))
    stream = rig.put()
    rig.finish(rig.take())
    ((result, frame, settings),) = seen
    assert [result] == rig.results
    assert settings.pixels(frame) is PIXELS
    assert (stream.processed, sum(stream.dropped.values())) == (1, 0)


def test_by_default_a_frame_goes_stale_only_behind_a_newer_one():
    rig = Rig(max_age_s=None)
    lone, busy = rig.put("lone", age_s=60), rig.put("busy", 3, age_s=2 * BURST_S)
    rig.queue.expire()
    rig.drain()
    assert sorted((r["source"], r["seq"]) for r in rig.results) == [("busy", 2), ("lone", 0)]
    assert (lone.dropped["stale"], busy.dropped["stale"]) == (0, 2)


def test_a_spare_worker_takes_only_a_frame_that_far_slower_ones_hold_up():
    rig = Rig()
    for source, cost_s in (("slow", 100), ("also slow", 50), ("quick", 1)):
        rig.put(source)
        rig.finish(rig.take(), cost_s)
    rig.put("slow", 3)
    assert rig.take()
    assert not rig.take(spare=True)  # a worker is free
    assert rig.take()
    rig.put("also slow")
    assert not rig.take(spare=True)
    rig.put("quick", 2)
    job = rig.take(spare=True)
    assert job.stream.source == "quick"
    assert not rig.take(spare=True)  # its next frame waits only for its own kind
    rig.finish(job, 1)
    assert rig.take(spare=True).stream.source == "quick"


def test_a_silent_source_gives_up_its_place_only_to_a_new_one():
    rig = Rig(max_sources=2)
    rig.put("gone", age_s=500), rig.put("gone", age_s=streams.FORGET_AFTER_S + 1)
    rig.put("live", age_s=500), rig.put("live")
    rig.drain()
    rig.put("new")
    assert list(rig.input.streams) == ["live", "new"]
    with pytest.raises(BadFrame, match="max_sources"):
        rig.put("one too many")


def test_names_that_come_once_lose_no_frame_and_crowd_no_camera_out():
    rig = Rig()
    camera = rig.put("camera", age_s=30)
    rig.put("camera")
    for source in (*(f"{number}.jpg" for number in range(600)), "late camera", "camera"):
        rig.put(source)
        rig.drain()
    assert (len(rig.results), len(rig.input.streams)) == (604, 256)
    assert rig.input.streams["camera"] is camera
    assert rig.input.totals.received == rig.input.totals.processed == 604


def test_a_source_that_was_forgotten_gets_new_track_ids():
    rig = Rig(max_sources=1)
    for source in ("a", "b", "a"):
        rig.put(source, 2, age_s=500)
        rig.drain(detections=[Detection("alpha", 5, 5, 9, 9, 0.9, 0.9)])
    tracks = [result["detections"][0]["track"] for result in rig.results]
    assert tracks == [None, 1, None, 2, None, 3]


def test_the_worker_that_went_idle_last_is_woken_first():
    lock, woken, asleep = threading.Lock(), SimpleQueue(), threading.Semaphore(0)
    waiters = Waiters(lock)

    def work(name):
        with lock:
            asleep.release()
            woken.put((name, waiters.wait(60)))

    for name in ("first", "last"):
        threading.Thread(target=work, args=(name,), daemon=True).start()
        asleep.acquire()
    for name in ("last", "first"):
        with lock:
            assert not waiters.wait(0)  # and one that timed out uses up no call
            waiters.notify()
        assert woken.get(timeout=60) == (name, True)
