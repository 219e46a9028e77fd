"""Fits a template's pose to a frame, coarse to fine, and scores the match there."""

import math
from typing import NamedTuple

import numpy as np

from streamdet.kernels.blocks import BLOCK, SEEN, View, correlate, solve
from streamdet.kernels.jit import inline, kernel

# A run of blocks that are fitted together. Size and angle change about its centre, and are
# measured by how far they move a point at its radius.
STAGE = np.dtype(
    [("first", "i8"), ("stop", "i8"), ("spacing", "f8"), ("radius", "f8"), ("centre", "c16")]
)
# A template's stages end with the one that gives its score. After it comes one that holds only
# the blocks that tell it from its twins.
MODEL = np.dtype([("first", "i8"), ("last", "i8"), ("first_twin", "i8"), ("stop_twin", "i8")])

_COARSE_STEPS, _FINAL_STEPS = 4, 8
_COARSE_SETTLED, _FINAL_SETTLED = 0.15, 0.01  # a step this short, in spacings, is the last
# A poor match fixes its pose less closely. Times what it lacks of a perfect score, the last step
# may be this much longer; and once a step changes the score by less than this, the next is last.
_LOOSER, _LEAST_GAIN = 0.35, 0.04
# Relative to the stiffness of x and y: what damps a step, and what pulls a pose into its ranges.
_COARSE_DAMPING, _FINAL_DAMPING, _SPRING, _RIGID = 3e-3, 1e-4, 0.05, 1e6
_LONGEST_STEP = 1.0
_WORSE = 0.003  # a smaller fall in the score is no fault: the steps weight the blocks otherwise
_FIRST_GAIN = 0.25  # that a stage may add to its first score; more, if the last stage did well
_NOTICEABLE = 0.4  # pixels at a stage's radius
_LITTLE_GAIN = 0.05
_ABSENT = 0.6  # how much a block with no data counts against the score
_LEAST_SEEN = 0.35  # of the blocks' weight; with less, a few could match by chance
_WHOLE = 0.25  # the part of the score that comes from correlating all the points at once
# A block's contrast may be this many times the others', or as many less: freely, and at most.
_EVEN, _UNEVEN = np.log(1.5), np.log(25)
_UNTINTED = 0.05
_SAME_COLOUR, _OTHER_COLOUR = np.cos(np.radians(11)), np.cos(np.radians(24))


class Layout(NamedTuple):
    blocks: np.ndarray  # (blocks, ROWS, BLOCK)
    facts: np.ndarray  # FACTS for each
    stages: np.ndarray
    models: np.ndarray  # a MODEL for each partition
    twins: np.ndarray  # (twins, 2): poses at which a template nearly matches itself
    mix: tuple[float, float, float]
    # The middle of each range, as a log scale and an angle in radians, and how far it reaches.
    sizes: tuple[float, float]
    turns: tuple[float, float]
    slack: float  # how far past a range the fit may go
    give_up: tuple[float, float, float]


@inline
def _look(
    view: View, layout: Layout, first: int, stop: int, z: complex, m: complex, seen: np.ndarray
) -> float:
    """Fill `seen` for a run of blocks, and return the part of them that matches."""
    matched = present = absent = 0.0
    correlate(view, layout.mix, layout.blocks[first:stop], z, m, seen)
    for n in range(stop - first):
        match, weight = seen[n].match, layout.facts[first + n].weight
        if match == match:
            matched += weight * match * abs(match)
            present += weight
        else:
            absent += weight
    enough = present > _LEAST_SEEN * (present + absent)
    return matched / (present + _ABSENT * absent) if enough else 0.0


@inline
def _evenness(facts: np.ndarray, seen: np.ndarray) -> float:
    """From 0 to 1: how far the blocks that match also share one contrast with the template."""
    usual = weights = even = 0.0
    for centred in range(2):
        for n in range(len(facts)):
            if seen[n].match > 0:
                weight = facts[n].weight * seen[n].match * seen[n].match
                gain = np.log(seen[n].norm / facts[n].norm)
                if centred:
                    odd = (abs(gain - usual / weights) - _EVEN) / (_UNEVEN - _EVEN)
                    even += weight * (1 - min(max(odd, 0.0), 1.0))
                else:
                    usual, weights = usual + weight * gain, weights + weight
    return even / weights if weights > 0 else 1.0


@inline
def _whole(facts: np.ndarray, seen: np.ndarray) -> float:
    """The correlation over all the points at once, from each block's sums."""
    count = f = t = ff = tt = ft = 0.0
    for n in range(len(facts)):
        a, b = seen[n], facts[n]
        if a.match == a.match:
            x, y, area = np.float64(a.mean), np.float64(b.mean), b.area
            count, f, t = count + area, f + area * x, t + area * y
            ff += area * (x * x + a.norm * a.norm / BLOCK)
            tt += area * (y * y + b.norm * b.norm / BLOCK)
            ft += area * (x * y + a.match * a.norm * b.norm / BLOCK)
    spread = (ff - f * f / count) * (tt - t * t / count)
    return min((ft - f * t / count) / np.sqrt(spread), 1.0) if spread > 0 else 0.0


@inline
def _colour(
    view: View, layout: Layout, first: int, stop: int, z: complex, m: complex, seen: np.ndarray
) -> float:
    """From 0 to 1: how far the edges that match also change colour as the template's do."""
    agreed = weights = 0.0
    for n in range(stop - first):
        facts, match = layout.facts[first + n], seen[n].match
        colour = facts.colour
        if not (match > 0 and (colour[0] or colour[1] or colour[2])):
            continue
        along = length = 0.0
        for k in range(3):
            channel = 1.0 * (k == 0), 1.0 * (k == 1), 1.0 * (k == 2)
            correlate(view, channel, layout.blocks[first + n : first + n + 1], z, m, seen[n:])
            change = seen[n].match * seen[n].norm
            along, length = along + change * colour[k], length + change * change
        part = (along / np.sqrt(length + 1e-20) - _OTHER_COLOUR) / (_SAME_COLOUR - _OTHER_COLOUR)
        # An edge between two greys says little of which colour the object is.
        tint = np.sqrt(max(1 - (colour[0] + colour[1] + colour[2]) ** 2 / 3, 0.0))
        weight = facts.norm * (tint + _UNTINTED) * match**4
        agreed, weights = agreed + weight * min(max(part, 0.0), 1.0), weights + weight
    return agreed / weights if weights > 0 else 1.0


@inline
def _beyond(layout: Layout, m: complex) -> tuple[float, float]:
    """How far the log scale, and the angle in radians, lie outside their ranges."""
    size = 0.5 * np.log(m.real * m.real + m.imag * m.imag) - layout.sizes[0]
    turn = (np.pi - np.arctan2(m.imag, m.real) - layout.turns[0]) % (2 * np.pi) - np.pi
    return (
        size - min(max(size, -layout.sizes[1]), layout.sizes[1]),
        turn - min(max(turn, -layout.turns[1]), layout.turns[1]),
    )


@inline
def _less(m: complex, size: float, turn: float) -> complex:
    gain = math.exp(-size)
    return m * complex(gain * math.cos(turn), gain * math.sin(turn))


@inline
def _spring(stretch: float, fixed: bool) -> float:
    """What is not searched stays `fixed`, unless the frame shows plainly that it differs."""
    return _RIGID if fixed and abs(stretch) < _NOTICEABLE else _SPRING if stretch else 0.0


@inline
def _settle(
    view: View,
    layout: Layout,
    index: int,
    final: bool,
    give_up: float,
    hope: float,
    z: complex,
    m: complex,
    seen: np.ndarray,
    system: np.ndarray,
) -> tuple[complex, complex, float]:
    """Improve the pose on one stage. Returns it, and the blocks' mean correlation."""
    stage, slack = layout.stages[index], layout.slack
    first, stop, centre, radius = stage.first, stage.stop, stage.centre, stage.radius
    middle, score, pace = z + m * centre, -np.inf, 1.0
    behind = middle, m
    for _ in range(_FINAL_STEPS if final else _COARSE_STEPS):
        before, score = score, _look(view, layout, first, stop, middle - m * centre, m, seen)
        if score < before - _WORSE:  # the step went too far: go half as far, from now on too
            middle, m, score, pace = (middle + behind[0]) / 2, (m + behind[1]) / 2, before, pace / 2
            continue
        if score + (2 * max(score - before, 0.0) if before > -np.inf else hope) < give_up:
            break
        behind, (size, turn) = (middle, m), _beyond(layout, m)
        stretch = size * radius, -turn * radius
        springs = (
            _spring(stretch[0], final and not layout.sizes[1]),
            _spring(stretch[1], final and not layout.turns[1]),
        )
        damping = _FINAL_DAMPING if final else _COARSE_DAMPING
        solve(layout.facts[first:stop], seen, damping, springs, stretch, system)
        shift, swell = complex(system[0, 4], system[1, 4]), complex(system[2, 4], system[3, 4])
        length = np.sqrt(shift.real**2 + shift.imag**2 + swell.real**2 + swell.imag**2)
        length /= stage.spacing
        if not length < np.inf:
            break
        part = pace * min(1.0, _LONGEST_STEP / length)
        m = _less(m, part * swell.real / radius, -part * swell.imag / radius)
        middle -= m * shift * part
        size, turn = _beyond(layout, m)
        m = _less(m, size - min(max(size, -slack), slack), turn - min(max(turn, -slack), slack))
        settled = (_FINAL_SETTLED if final else _COARSE_SETTLED) + _LOOSER * (1 - score)
        if length < settled or abs(score - before) < _LEAST_GAIN * (1 - score):
            break
    return middle - m * centre, m, score


@inline
def _judge(
    view: View,
    layout: Layout,
    index: int,
    colourful: bool,
    z: complex,
    m: complex,
    matching: float,
    seen: np.ndarray,
) -> tuple[float, bool]:
    """The score of a finished fit, whose blocks are in `seen` and gave `matching`.

    Also whether it left the ranges for so little gain that a pose within them may be better.
    """
    first, stop = layout.stages[index].first, layout.stages[index].stop
    facts, (size, turn) = layout.facts[first:stop], _beyond(layout, m)
    even, whole, within = _evenness(facts, seen), _whole(facts, seen), matching
    agreed = _colour(view, layout, first, stop, z, m, seen) if colourful else 1.0
    # A match that needs a pose outside the ranges earns only half of what that gains it.
    strained = max(abs(size), abs(turn)) * layout.stages[index].radius > _NOTICEABLE / 2
    if strained:
        within = _look(view, layout, first, stop, z, _less(m, size, turn), seen)
        whole = _whole(facts, seen)
    score = agreed * ((1 - _WHOLE) * even * (matching + within) / 2 + _WHOLE * whole)
    return score, strained and matching - within < _LITTLE_GAIN


@inline
def _best_twin(
    view: View, layout: Layout, partition: int, z: complex, m: complex, seen: np.ndarray
) -> tuple[complex, complex]:
    """The pose, or that of a twin that does clearly better on the blocks that tell them apart."""
    model = layout.models[partition]
    telling, best, found = layout.stages[model.last + 1], -np.inf, (z, m)
    for i in range(model.first_twin, model.stop_twin):  # the first is the template itself
        pose = z + m * layout.twins[i, 0], m * layout.twins[i, 1]
        size, turn = _beyond(layout, pose[1])
        if max(abs(size), abs(turn)) <= 1.01 * layout.slack:
            score = _look(view, layout, telling.first, telling.stop, pose[0], pose[1], seen)
            if score > best:
                best, found = score + 0.01 * (i == model.first_twin), pose
    return found


@kernel
def fit(
    octaves: tuple[np.ndarray, ...],
    present: tuple[np.ndarray, ...],
    count: int,
    colourful: bool,
    layout: Layout,
    peaks: np.ndarray,
    chosen: np.ndarray,
) -> np.ndarray:
    """Move each chosen peak to its best pose, and return its score there.

    A peak that falls below `layout.give_up` goes no further, and keeps the score that it had then.
    """
    out, seen = np.empty(len(chosen)), np.empty(len(layout.facts), SEEN)
    system = np.empty((4, 5))
    for i in range(len(chosen)):
        peak = peaks[chosen[i]]
        model = layout.models[peak.partition]
        z, m = complex(peak.x, peak.y), _less(complex(peak.scale), 0.0, -np.radians(peak.angle))
        best, found, index, score = -np.inf, (z, m), model.first, 0.0
        # The last stage may be fitted again: once within the ranges, and once from a twin.
        restrained, twinned = False, model.stop_twin - model.first_twin < 2
        while True:
            stage, final = layout.stages[index], index == model.last
            octave = int(np.log2(stage.spacing * peak.scale) + 0.5)
            octave = min(max(octave, 0), count - 1)
            view = View(octaves[octave], present[octave], float(1 << octave))
            give_up = layout.give_up[2 if final else 1 if index > model.first else 0]
            hope = _FIRST_GAIN if index == model.first else max(_FIRST_GAIN, score - _FIRST_GAIN)
            z, m, score = _settle(view, layout, index, final, give_up, hope, z, m, seen, system)
            hopeless = score < give_up
            if not (final or hopeless):
                index += 1
                continue
            needless = False
            if not hopeless:
                score, needless = _judge(view, layout, index, colourful, z, m, score, seen)
            if score > best:
                best, found = score, (z, m)
            if needless and not restrained:
                size, turn = _beyond(layout, m)
                m, restrained = _less(m, size, turn), True
                continue
            if hopeless or twinned:
                break
            z, m = _best_twin(view, layout, peak.partition, found[0], found[1], seen)
            twinned = True
            if m == found[1]:
                break
        z, m = found
        scale = np.sqrt(m.real**2 + m.imag**2) if layout.sizes[1] > 0 else peak.scale
        peak.width, peak.height = peak.width * scale / peak.scale, peak.height * scale / peak.scale
        peak.x, peak.y, peak.scale = z.real, z.imag, scale
        if layout.turns[1] > 0 or layout.turns[0] != 0:
            # To a thousandth of a degree, so that an upright copy is at 0° and not at 359.9999°.
            peak.angle = np.rint(-1000 * np.degrees(np.arctan2(m.imag, m.real))) % 360_000 / 1000
        peak.score = out[i] = min(best, 1.0)
    return out
