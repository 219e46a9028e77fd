"""How a group is searched. A bank's file holds every value, so no default can change a bank."""

from typing import Annotated

from pydantic import Field

from streamdet.parts import Part

_Fraction = Annotated[float, Field(gt=0, le=1)]


class Screening(Part):
    """The shortcuts that the search may take. The defaults take none: exhaustive search."""

    reduce: int = Field(default=1, ge=1, le=16)  # cells a side of one coarse position
    rank: int | None = Field(default=None, ge=1, le=64)  # basis filters; None correlates them all
    shortlist: int | None = Field(default=None, ge=1)  # filters refined per candidate
    # The least fractions of its exact score that a target shows to the screen and the shortlist.
    screen_margin: _Fraction = 0.8
    shortlist_margin: _Fraction = 0.8


class Search(Part):
    """The constants of the screen, the shortlist and the refining."""

    # A target is searched for while its centre is this fraction of its size inside the frame.
    inside: float = Field(default=0.15, ge=0, le=0.5)
    # Screen peaks followed up at each scale of 640×512 pixels: at first, for each peak that then
    # reaches the threshold, and at most.
    first_peaks: int = Field(default=96, ge=1)
    peaks_per_find: int = Field(default=4, ge=0)
    most_peaks: int = Field(default=4096, ge=1)

    widest: int = Field(default=5, ge=0, le=64)  # positions that a shortlist looks around a peak
    # Of the best coarse score nearby. One can be this far out when a target lies between positions,
    # so any top that high is a candidate. Higher still, a place on a slope is one too.
    plateau: _Fraction = 0.8
    slope: _Fraction = 0.9
    # Of the floor: what a screen peak must score to be climbed from, and to have its plateau
    # searched. Most clutter stops at one of these.
    worth_climbing: _Fraction = 0.9
    worth_searching: _Fraction = 1.0
    hopeless: _Fraction = 0.5  # of the best coarse score: a filter this far behind never wins

    rivals: int = Field(default=6, ge=1, le=64)  # partitions per candidate that are verified
    rival_score: _Fraction = 0.8  # of the candidate's best
    # After a few filters, a candidate must be near the floor, and nearer with each that is tried.
    first_tries: int = Field(default=4, ge=1, le=2**20)
    slack: _Fraction = 0.8
    near: _Fraction = 0.9  # of the floor: lower peaks are not worth a record

    # The logits about the threshold that make a close call. Where a shortlist holds under a quarter
    # of the filters, the right one may be among the rest, and wrong ones score further below.
    below: float = 2.5
    far_below: float = 4.0
    above: float = 1.5
    second_looks: int = Field(default=6, ge=0)  # at most, and one more for each 16 candidates
    # Of the best score so far. A filter that is lower after its first step there goes no further.
    worth_retrying: float = Field(default=0.85, ge=0, le=1)
    leap: int = Field(default=3, ge=1, le=6)  # cells, for the first step of a second look
    compared: int = Field(default=64, ge=0, le=2**20)  # earlier close calls, to skip repeats
    most_retried: int = Field(default=96, ge=0)  # filters besides the shortlist: the screen's best
    same_object: _Fraction = 0.6  # overlap of one object's peaks on neighbouring levels


class Gate(Part):
    """Which peaks the last verifier, the costly one, is shown.

    They are ranked by the weighted sum of their earlier scores, and taken best first.
    """

    weights: tuple[float, ...]
    floor: float = -1e9  # of that sum, at the bank's threshold
    spacing: _Fraction = 1.0  # a peak that overlaps a better one by more is left out
    # Peaks taken in 640×512 pixels: at first, for each that reaches the threshold, and at most.
    first: int = Field(default=32, ge=1)
    per_find: int = Field(default=3, ge=0)
    most: int = Field(default=1024, ge=1)
    strong: float = 1e9  # peaks above it are taken besides, or clutter could use up the `first`


class Decision(Part):
    """confidence = sigmoid(weights · (the MACH score, each verifier's score) + bias)"""

    weights: tuple[float, ...] = (1.0,)
    bias: float = 0.0
    min_score: float = 0.0  # at the bank's threshold, a lower peak is not verified
    score_per_logit: float = Field(default=0.0, ge=0)  # how `min_score` follows another threshold
    gate: Gate | None = None
    # The logit around which candidates get a second, wider look: the bank's threshold.
    borderline: float | None = None
    overlap: _Fraction = 0.5  # intersection over union that suppresses a peak
