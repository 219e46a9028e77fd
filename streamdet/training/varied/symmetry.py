"""Works out whether objects may be mirrored or turned.

A change is allowed unless a filter, made from the other pictures, can tell that it was made.
"""

import math
from collections.abc import Callable

import numpy as np

from streamdet.training.recipe import Range
from streamdet.training.sampling import spread
from streamdet.training.varied.poses import Symmetry, upright
from streamdet.training.varied.scenes import Scenes

_MIRROR, _FLIP, _QUARTER = np.diag([-1.0, 1]), np.diag([1.0, -1]), np.array([[0.0, -1], [1, 0]])
_TELLING = 0.87  # the share of a class that is told from its image, above which it has no symmetry
_OFFSETS = np.arange(-8, 9) / 4  # pixels
_LONG = 0.35  # the log of a box's length over its breadth
_MOST_OBJECTS = 1000


def find_symmetry(
    scenes: Scenes,
    windows: Callable[[np.ndarray, np.ndarray], np.ndarray],
    clutter: np.ndarray,
    rotations: Range | None,
) -> Symmetry:
    """`windows` gives the features of objects in poses, and `clutter` is their covariance."""
    targets = spread(scenes.targets(None), _MOST_OBJECTS)
    whitening = np.linalg.inv(np.linalg.cholesky(clutter)).T.astype(np.float32)
    classes = [targets["label"] == label for label in np.unique(targets["label"])]

    def votes(view: np.ndarray, offset: np.ndarray) -> list[np.ndarray]:
        """For each class, how far each object changes in the way that the others do."""
        poses = upright(targets)
        poses[:, :, 2] -= offset
        plain = windows(targets, poses)
        poses[:, :, :2] = poses[:, :, :2] @ view
        changes = (plain - windows(targets, poses)) @ whitening
        alike = (changes @ changes.T) * (targets["scene"] != targets["scene"][:, None])
        return [alike[np.ix_(own, own)].mean(axis=1) for own in classes]

    def allowed(view: np.ndarray, offset: np.ndarray) -> bool:
        return all(
            (own > 0).mean() <= max(_TELLING, 0.5 + 1.2 / math.sqrt(len(own)))
            for own in votes(view, offset)
        )

    # Labels are often all off by half a pixel or more, which mirroring would turn into noise.
    offset, reflects = np.zeros(2), []
    for view, axis in zip((_MIRROR, _FLIP), np.eye(2), strict=True):
        lopsided = [np.concatenate(votes(view, step * axis)).mean() for step in _OFFSETS]
        best = int(np.argmin(lopsided))
        shift = _OFFSETS[best] * axis * (0 < best < len(_OFFSETS) - 1)
        reflects.append(allowed(view, shift))
        offset += shift * reflects[-1]
    quarters = allowed(_QUARTER, offset) and allowed(_MIRROR @ _FLIP, offset)
    # A turned box is only a guess, unless it is nearly square or the labels have angles.
    long = np.percentile(np.abs(np.log(targets["width"] / targets["height"])), 80) > _LONG
    free = quarters * (1.0 if targets["angle"].any() else 0.15 if long else 0.5)
    rotations = None if quarters else rotations
    return Symmetry(reflects[0], reflects[1], quarters, free, rotations, (offset[0], offset[1]))
