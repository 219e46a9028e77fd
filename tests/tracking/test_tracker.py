import numpy as np
import pytest

from streamdet import Detection, InputError
from streamdet.detection.tracks import MAX_HIDDEN_FRAMES, MAX_TRACKS, Tracker, TrackSettings


def at(x, y=50.0, label="a", bank=None):
    return Detection(label, float(x), float(y), 20.0, 16.0, 0.9, 0.9, bank=bank)


def ids(tracked):
    return [entry.detection.track for entry in tracked]


@pytest.mark.parametrize(
    ("seen", "expected"),
    [("xxx", [None, 1, 1]), ("x.x", [None, 1]), ("x..x.x", [None, None, 1])],
)
def test_two_hits_in_three_frames_confirm(seen, expected):
    tracker = Tracker(TrackSettings())
    frames = [tracker.update([at(5)] * (mark == "x"), seq) for seq, mark in enumerate(seen)]
    assert [track for tracked in frames for track in ids(tracked)] == expected


def test_velocity_is_per_frame_whatever_is_dropped():
    tracker = Tracker(TrackSettings(coast_frames=0))
    for seq in (0, 1, 4, 5, 25, 26):
        (entry,) = tracker.update([at(3 * seq, 90 - 2 * seq)], seq)
    assert (entry.detection.track, entry.vx, entry.vy) == pytest.approx((1, 3, -2))


@pytest.mark.parametrize(("misses", "track"), [(5, 1), (6, None)])
def test_a_track_coasts_through_short_misses_only(misses, track):
    tracker = Tracker(TrackSettings())
    for seq in range(4):
        tracker.update([at(4 * seq)], seq)
    coasted = [e.as_map() for seq in range(4, 4 + misses) for e in tracker.update([], seq)]
    assert [entry["x"] for entry in coasted] == pytest.approx([16, 20, 24, 28, 32])
    assert all(entry["coasting"] and entry["track"] == 1 for entry in coasted)
    assert ids(tracker.update([at(4 * (4 + misses))], 4 + misses)) == [track]


@pytest.mark.parametrize("seq", [0, 2**64 - 3])
def test_a_restart_or_a_long_gap_starts_new_ids(seq):
    tracker = Tracker(TrackSettings())
    found = [ids(tracker.update([at(5)], n)) for n in (10, 11, seq, seq + 1)]
    assert found == [[None], [1], [None], [2]]


def test_a_label_may_flicker_but_banks_do_not_mix():
    tracker = Tracker(TrackSettings(confirm_hits=1))
    tracker.update([at(5, bank="x")], 0)
    assert ids(tracker.update([at(5, bank="y"), at(6, label="b", bank="x")], 1)) == [2, 1]


@pytest.mark.parametrize("seed", range(10))
def test_equal_objects_keep_their_ids_when_one_hides_the_other(seed):
    rng, tracker, seen = np.random.default_rng(seed), Tracker(TrackSettings()), (set(), set())
    for seq in range(60):
        places = np.array([[2 * seq, seq], [2 * seq, 60 - seq]]) + rng.normal(0, 0.3, (2, 2))
        apart = abs(seq - 30) > 5
        tracked = tracker.update([at(*place) for place in places[: 1 + apart]], seq)
        if apart and seq:
            for mine, track in zip(seen, ids(tracked), strict=True):
                mine.add(track)
    assert seen == ({1}, {2})


def test_a_stray_peak_on_an_object_does_not_take_it_over():
    tracker = Tracker(TrackSettings())
    for seq in range(20):
        tracker.update([at(0), at(5)][: 1 + (seq >= 18)], seq)
    assert ids(entry for entry in tracker.update([at(3)], 20) if not entry.coasting) == [1]


def test_a_hidden_track_ends_at_last():
    tracker = Tracker(TrackSettings())
    for seq in range(10 + MAX_HIDDEN_FRAMES + 6):
        tracked = tracker.update([at(0), at(12)][: 1 + (seq < 10)], seq)
    assert ids(tracked) == [1]


def test_a_thousand_objects_each_keep_their_id():
    grid = 25.0 * np.indices((40, 25)).reshape(2, -1).T
    tracker = Tracker(TrackSettings())
    for seq in range(5):
        tracked = tracker.update([at(x + 3 * seq, y) for x, y in grid], seq)
    assert ids(tracked) == list(range(1, 1001))


def test_a_storm_of_false_alarms_is_bounded():
    rng, tracker = np.random.default_rng(0), Tracker(TrackSettings(1, 1, 1000))
    for seq in range(6):
        tracked = tracker.update([at(*place) for place in rng.uniform(0, 1e6, (1000, 2))], seq)
    assert len(tracked) == MAX_TRACKS


def test_impossible_settings_are_refused():
    with pytest.raises(InputError, match="confirm_hits"):
        TrackSettings(confirm_hits=4, confirm_frames=3)
