"""A summary in words and tables, the same for the terminal and the page."""

import math
from dataclasses import dataclass

import numpy as np

from streamdet.evaluation.figures import HIT_PX, NEAR_HIT_PX, Figures, Summary
from streamdet.evaluation.mistakes import Cause, Mistake, offset_px

FEW_TARGETS = 10  # with fewer, even a perfect score leaves a true recall under 75% likely
_CAUSES = {
    "clutter": "on clutter",
    "wrong_label": "on a target of another label",
    "confuser": "on a confuser",
    "duplicate": "on a target already found",
}


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    header: list[str]
    rows: list[list[str]]
    # Of a matrix: for each row, the column in which its counts belong.
    right: list[int] | None = None


def percent(share: float | None) -> str:
    """Never rounded to 100% while something is missing."""
    return "–" if share is None else f"{min(share, 0.999) if share < 1 else 1:.1%}"


def confidence(value: float | None) -> str:
    """Rounded down, and with more digits near 0 and 1."""
    if value is None:
        return "–"
    digits = 3 if not 0 < value < 1 else 2 - math.floor(math.log10(min(value, 1 - value, 0.1)))
    return f"{math.floor(round(value * 10**digits, 6)) / 10**digits:.{digits}f}"


def as_typed(threshold: float) -> str:
    """With every digit, since a rounded threshold is another one."""
    return np.format_float_positional(threshold, trim="-")


def current_threshold(s: Summary) -> str:
    return next(as_typed(setting.min_confidence) for setting in s.thresholds if setting.current)


def likely_recall(f: Figures) -> str:
    """Wilson's 95% interval, rounded outwards."""
    if not f.targets:
        return "–"
    z = 1.96
    centre = f.found + z * z / 2
    spread = z * math.sqrt(f.found * (f.targets - f.found) / f.targets + z * z / 4)
    low, high = (round(100 * (centre + d) / (f.targets + z * z), 6) for d in (-spread, spread))
    return f"{math.floor(low)}–{math.ceil(high)}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def headlines(s: Summary) -> list[tuple[str, str, str]]:
    """The name, value and explanation of each main figure."""
    causes = ", ".join(f"{n:,} {_CAUSES[cause]}" for cause, n in s.false_alarm_causes.items() if n)
    alarms = f"{s.false_alarms:,} in {counted(s.frames, 'frame')}"
    rate = (
        "False alarms a frame",
        f"{s.false_alarms_per_frame:.3g}",
        f"{alarms}: {causes}" if causes else alarms,
    )
    if not s.targets:
        return [rate]
    found = f"{s.found:,} of {counted(s.targets, 'target')} found"
    return [
        ("Recall", percent(s.recall), f"{found}; likely {likely_recall(s)} on others like them"),
        rate,
        (
            "Recall at equal error",
            percent(s.recall_at_equal_error),
            "at the threshold where misses equal false alarms",
        ),
        ("Average precision", percent(s.average_precision), "over all thresholds"),
        ("AP50", percent(s.ap50), "as COCO defines it: boxes must overlap by half"),
        ("AP50:95", percent(s.ap50_95), "the same, averaged over overlaps from 0.5 to 0.95"),
    ]


def explanation(m: Mistake) -> str:
    """What follows the subject's label in a caption."""
    if m.detection is None:
        return "not found"
    level = confidence(m.detection.confidence)
    if m.box is None:
        return f"at {level}, {_CAUSES[m.cause]}"
    if not m.miss:
        return f"at {level}, {_CAUSES[m.cause]} ({m.box.label})"
    if m.cause is Cause.TOO_FAINT:
        return f"too faint, at {level}"
    if m.cause is Cause.WRONG_LABEL:
        return f"taken for {m.detection.label}, at {level}"
    offset = offset_px(m.box, m.detection)
    return f"a detection of {m.detection.label} at {level} is {offset:.0f} px off its centre"


def tables(s: Summary) -> list[Table]:
    if s.targets:
        found = [_thresholds(s), _by_label(s), _confusion(s), _peaks(s)]
    else:
        found = [_confusion(s)] if s.confusers or s.false_alarms else []
    if s.aspect_error or s.angle_error:
        found.append(_poses(s))
    return found


def _by_label(s: Summary) -> Table:
    def row(label: str, f: Figures) -> list[str]:
        found = [str(f.targets), str(f.found), percent(f.recall), likely_recall(f)]
        return [
            label,
            *found,
            str(f.false_alarms),
            *map(percent, (f.precision, f.average_precision)),
        ]

    found = ["Targets", "Found", "Recall", "Likely recall"]
    return Table(
        "Labels",
        "A target found under the wrong label is both a miss and a false alarm. "
        "Likely recall is the 95% interval for so many targets.",
        ["Label", *found, "False alarms", "Precision", "Average precision"],
        [row(label, figures) for label, figures in s.labels.items()],
    )


def _confusion(s: Summary) -> Table:
    c = s.confusion
    rows = [
        [
            f"{label} (confuser)" if label in s.confusers else label,
            *map(str, found.values()),
            str(c.undetected[label]),
        ]
        for label, found in c.found_as.items()
    ]
    return Table(
        "Confusion",
        "Rows are what was there; columns are what the bank reported.",
        ["", *s.labels, "(nothing)"],
        [*rows, ["(clutter)", *map(str, c.clutter.values()), "–"]],
        # A target belongs on the diagonal, and anything else in the last column.
        [min(row, len(s.labels)) + 1 for row in range(len(rows) + 1)],
    )


def _thresholds(s: Summary) -> Table:
    return Table(
        "Thresholds",
        "What a search of these frames gives at each. Set one as an input's min_confidence, or "
        "with --min-confidence. It will do a little worse on new frames.",
        ["min_confidence", "Found", "Recall", "False alarms", "A frame"],
        [
            [
                as_typed(t.min_confidence) + " (current)" * t.current,
                *(str(t.found), percent(t.recall)),
                *(str(t.false_alarms), f"{t.false_alarms_per_frame:.3g}"),
            ]
            for t in s.thresholds
        ],
    )


def _peaks(s: Summary) -> Table:
    p = s.peak_error
    median = "" if p.median_px is None else f" Up to {NEAR_HIT_PX} px: median {p.median_px:.2f} px."
    mean = "" if p.mean_of_misses_px is None else f" Further: mean {p.mean_of_misses_px:.1f} px."
    counts = {
        f"Up to {HIT_PX} px": p.hits,
        f"{HIT_PX} to {NEAR_HIT_PX} px": p.near_hits,
        "Further, or no peak": p.misses,
    }
    return Table(
        "Peak error",
        f"From each target to the highest peak of its label, at any confidence.{median}{mean}",
        ["", "Targets", "Share"],
        [[name, str(count), percent(count / s.targets)] for name, count in counts.items()],
    )


def _poses(s: Summary) -> Table:
    return Table(
        "Pose error",
        "Over the targets found, where both the bank and the labels give a value.",
        ["", "Targets", "Median", "Mean", "90% within"],
        [
            [name, str(e.count), *(f"{v:.1f}°" for v in (e.median, e.mean, e.percentile_90))]
            for name, e in (("Aspect", s.aspect_error), ("Angle", s.angle_error))
            if e
        ],
    )
