"""A summary in words and tables, the same for the terminal and the page."""

import math
from dataclasses import dataclass

from streamdet.evaluation.figures import HIT_PX, NEAR_HIT_PX, Figures, Summary

CAUSES = {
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


def percent(share: float | None) -> str:
    """Never rounded to 100% while something is missing."""
    return "–" if share is None else f"{min(share, 0.999) if share < 1 else 1:.1%}"


def confidence(value: float | None) -> str:
    """Rounded down, so that as a threshold it still passes `value`, and with more digits near 1."""
    if value is None:
        return "–"
    digits = 3 if not 0 < value < 1 else 2 - math.floor(math.log10(min(value, 1 - value, 0.1)))
    return f"{math.floor(round(value * 10**digits, 6)) / 10**digits:.{digits}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def headlines(s: Summary) -> list[tuple[str, str, str]]:
    """The name, value and explanation of each main figure."""
    causes = ", ".join(f"{n:,} {CAUSES[cause]}" for cause, n in s.false_alarm_causes.items() if n)
    alarms = f"{s.false_alarms:,} in {counted(s.frames, 'frame')}"
    return [
        ("Recall", percent(s.recall), f"{s.found:,} of {counted(s.targets, 'target')} found"),
        (
            "False alarms a frame",
            f"{s.false_alarms_per_frame:.3g}",
            f"{alarms}: {causes}" if causes else alarms,
        ),
        (
            "Recall at equal error",
            percent(s.recall_at_equal_error),
            "at the threshold where misses equal false alarms",
        ),
        ("Average precision", percent(s.average_precision), "over all thresholds"),
        ("AP50", percent(s.ap50), "as COCO defines it: boxes must overlap by half"),
        ("AP50:95", percent(s.ap50_95), "the same, averaged over overlaps from 0.5 to 0.95"),
    ]


def caution(s: Summary) -> str | None:
    return " ".join(filter(None, (_trained_on(s), _confusers(s)))) or None


def _trained_on(s: Summary) -> str | None:
    if not s.trained_on:
        return None
    return (
        f"The bank was trained on {s.trained_on:,} of these {counted(s.frames, 'picture')}, so "
        "the figures flatter it. Evaluate on pictures that it has not seen."
    )


def _confusers(s: Summary) -> str | None:
    """Labels that are spelled differently from the bank's would otherwise pass for confusers."""
    if not s.confusers:
        return None
    unknown = f"Confusers, which the bank does not know: {', '.join(s.confusers)}."
    if s.targets:
        return unknown
    return f"{unknown} No box has one of its labels ({', '.join(s.labels)}), so there is no recall."


def tables(s: Summary) -> list[Table]:
    found = [_by_label(s), _confusion(s)]
    if s.targets:
        found += [_thresholds(s), _peaks(s)]
    if s.aspect_error or s.angle_error:
        found.append(_poses(s))
    return found


def _by_label(s: Summary) -> Table:
    def row(label: str, f: Figures) -> list[str]:
        counts = [str(f.targets), str(f.found), percent(f.recall), str(f.false_alarms)]
        return [label, *counts, percent(f.precision), percent(f.average_precision)]

    return Table(
        "Labels",
        "A target found under the wrong label is both a miss and a false alarm.",
        ["Label", "Targets", "Found", "Recall", "False alarms", "Precision", "Average precision"],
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
    )


def _thresholds(s: Summary) -> Table:
    return Table(
        "Other thresholds",
        "The best recall on these frames within each rate. A threshold picked here will do a "
        "little worse on new frames.",
        ["False alarms a frame, at most", "Recall", "Threshold"],
        [
            [f"{p.false_alarms_per_frame:g}", percent(p.recall), confidence(p.threshold)]
            for p in s.operating_points
        ],
    )


def _peaks(s: Summary) -> Table:
    p = s.peak_error
    median = "" if p.median_px is None else f" Hits and near hits: median {p.median_px:.2f} px."
    mean = "" if p.mean_of_misses_px is None else f" Misses: mean {p.mean_of_misses_px:.1f} px."
    counts = {
        f"Hits, up to {HIT_PX} px": p.hits,
        f"Near hits, up to {NEAR_HIT_PX} px": p.near_hits,
        "Misses": p.misses,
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
