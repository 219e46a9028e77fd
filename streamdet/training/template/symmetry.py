"""What a template leaves unsettled: poses that look alike, and motions that change nothing."""

import math

import cv2
import numpy as np

from streamdet.features.pyramid import Pyramid
from streamdet.peaks import PEAK
from streamdet.training.template.patterns import Mix, Pattern
from streamdet.verifiers.template import Model, Stage, Template, fit_peaks

_TWIN = 0.7  # the score of a template on itself, turned, from which it may be mistaken
_SAME = 0.95  # and from which noise may decide between the two
_TELLING = 10  # blocks
_LOOSE = 0.02  # of the best-fixed motion's curvature: a motion with less is not fixed


def with_twins(model: Model, pattern: Pattern, mix: Mix) -> tuple[Model, list[float]]:
    """The model with its twins, and the angles of those that are all but identical."""
    last = model.stages[-1]
    _, _, centre, radius = last.laid_out()
    count = int(np.clip(4 * round(2 * math.pi * radius / 3 / 4), 24, 120))
    starts = np.zeros(count - 1, PEAK)
    starts["angle"], starts["scale"] = np.arange(1, count) * 360 / count, 1
    places = centre * (1 - np.exp(-1j * np.radians(starts["angle"])))
    starts["x"], starts["y"] = places.real + pattern.x, places.imag + pattern.y
    plane = np.where(pattern.known > 0, pattern.plane(mix), np.float32(np.nan))
    layout = Template(models=(model,), rotations=(0, 360), slack=0).layout()
    octaves = model.stages[0].spacing.bit_length()
    scores = fit_peaks(layout, Pyramid(plane), octaves, False, starts, np.arange(len(starts)))

    angles, twins, alike = [0.0], [], []
    for i in np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= _TWIN)]:
        x, y, angle = (float(starts[name][i]) for name in ("x", "y", "angle"))
        if np.abs((np.array(angles) - angle + 180) % 360 - 180).min() > 180 / count:
            angles.append(angle)
            twins.append((x - pattern.x, y - pattern.y, angle))
            alike += [angle] * bool(scores[i] >= _SAME)
    if not twins:
        return model, []
    matches = np.mean([_matches(last, plane, pattern, twin) for twin in twins], axis=0)
    telling = np.argsort((matches - 1) * last.weights, kind="stable")[:_TELLING]
    return model.but(twins=tuple(twins), telling=tuple(telling.tolist())), sorted(alike)


def _matches(
    stage: Stage, plane: np.ndarray, pattern: Pattern, twin: tuple[float, float, float]
) -> np.ndarray:
    """Each block's correlation at a twin's pose; 1 where the template cannot say."""
    x, y, angle = twin
    places = (stage.points[:, 0] + 1j * stage.points[:, 1]) * np.exp(-1j * math.radians(angle))
    places = (places + complex(x + pattern.x, y + pattern.y)).astype(np.complex64)
    maps = places.real.copy(), places.imag.copy()
    seen = cv2.remap(plane, *maps, cv2.INTER_LINEAR, borderValue=math.nan)
    a, b = (each - each.mean(axis=1, keepdims=True) for each in (seen, stage.values))
    spread = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return np.nan_to_num((a * b).sum(axis=1) / (spread + 1e-20), nan=1)


def unfixed(model: Model, turns: bool, grows: bool, alike: list[float]) -> list[str]:
    """What the template cannot fix of the pose that is searched, each to follow its name."""
    # A coarse stage: in the last, the template's own noise would seem to fix everything.
    _, facts, _, _ = max(model.stages[::-1], key=lambda stage: stage.spacing).laid_out()
    hessian = (facts["norm"].astype(float) ** 2 @ facts["hessian"]).reshape(4, 4)
    (weakest, strongest), axes = np.linalg.eigh(hessian[:2, :2])
    found = []
    if weakest < _LOOSE * strongest:
        along = round(math.degrees(math.atan2(-axes[1, 0], axes[0, 0]))) % 180
        found.append(f"cannot fix its place along its edges, which all run at {along}°")
    hessian += 0.1 * _LOOSE * strongest * np.eye(4)
    size, turn = 1 / np.diag(np.linalg.inv(hessian))[2:] < _LOOSE * strongest
    if grows and size:
        found.append("cannot fix its scale")
    if turns and (turn or len(alike) > 16):
        found.append("cannot fix its angle")
    elif turns and alike:
        angles = ", ".join(f"{angle:.0f}°" for angle in alike)
        found.append(f"looks the same when turned by {angles}, so its angle may be out by that")
    return found
