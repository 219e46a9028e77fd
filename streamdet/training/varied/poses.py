"""The poses in which training shows an object, and what the labels say of each."""

from dataclasses import dataclass

import numpy as np

from streamdet.kernels.jit import kernel
from streamdet.training.recipe import Range
from streamdet.training.varied.scenes import IGNORED, Scenes

_WOBBLE = 10.0  # degrees that any object may be turned


@dataclass(frozen=True)
class Symmetry:
    """What may be done to a picture and leave its objects plausible."""

    mirror: bool = False
    flip: bool = False  # upside down
    quarters: bool = False
    any_angle: float = 0.0  # the share of views that are turned by any angle
    rotations: Range | None = None  # that the user asked for
    offset: tuple[float, float] = (0, 0)  # pixels from an object's centre to its label's

    def __str__(self) -> str:
        turns = "turned freely" if self.any_angle else "turned by quarters" * self.quarters
        if self.rotations:
            turns = "turned from {:g}° to {:g}°".format(*self.rotations)
        words = ["mirrored" * self.mirror, turns or "upside down" * self.flip]
        return " and ".join(filter(None, words)) or "as labelled"

    def draw(self, rng: np.random.Generator, count: int, own: np.ndarray | float = 0) -> np.ndarray:
        """(count, 2, 2) random views, each from a chip's axes to the frame's.

        `own` is the angle that each object has already, in degrees.
        """
        degrees = rng.uniform(-_WOBBLE, _WOBBLE, count) * (rng.random(count) < 0.5)
        degrees += 90 * rng.integers(4, size=count) * self.quarters
        degrees += rng.uniform(0, 90, count) * (rng.random(count) < self.any_angle)
        if self.rotations:
            degrees = rng.uniform(*self.rotations, count) - own
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        views = np.stack([cos, -sin, sin, cos], axis=1).reshape(-1, 2, 2)
        signs = np.where((rng.random((count, 2)) < 0.5) & (self.mirror, self.flip), -1, 1)
        return views * signs[:, None]


def jittered(
    places: np.ndarray,
    views: np.ndarray,
    shift: np.ndarray | float,
    zoom: np.ndarray | float,
    rng: np.random.Generator,
) -> np.ndarray:
    """(n, 2, 3) poses whose unit square is about each of `places`, which have x, y and size.

    `shift` is the deviation of the centre, in sizes, and `zoom` that of the size's log.
    """
    count, size = len(places), places["size"]
    poses = np.empty((count, 2, 3))
    poses[:, :, :2] = views * (size * np.exp(zoom * rng.normal(size=count)))[:, None, None]
    for axis, name in enumerate("xy"):
        poses[:, axis, 2] = places[name] + size * shift * rng.normal(size=count)
    return poses


def upright(places: np.ndarray) -> np.ndarray:
    return jittered(places, np.eye(2), 0, 0, np.random.default_rng(0))


def in_pixels(poses: np.ndarray, pixels_a_side: float) -> np.ndarray:
    """As `cut_chip` takes them, for chips in which the unit square has `pixels_a_side`."""
    return poses / (pixels_a_side, pixels_a_side, 1)


def boxes_in_view(objects: np.ndarray, poses: np.ndarray, angles: bool) -> np.ndarray:
    """(n, 5): each object's x, y, width, height and angle, in its pose's unit square.

    Without `angles`, boxes stay upright: they are those of the ellipse in the labelled box.
    """
    inverse = np.linalg.inv(poses[:, :, :2])
    centres = np.column_stack([objects["x"], objects["y"]]) - poses[:, :, 2]
    cos, sin = np.cos(np.radians(objects["angle"])), np.sin(np.radians(objects["angle"]))
    width, height = objects["width"], objects["height"]
    axes = np.stack([cos * width, sin * height, -sin * width, cos * height], axis=1)
    axes = inverse @ axes.reshape(-1, 2, 2)
    sides = np.linalg.norm(axes, axis=1 if angles else 2)
    turn = np.degrees(np.arctan2(-axes[:, 1, 0], axes[:, 0, 0])) * angles
    return np.column_stack([(inverse @ centres[..., None])[..., 0], sides, turn])


def overlaps(scenes: Scenes, where: np.ndarray, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How each pose's square overlaps the squares around the objects of its scene.

    Returns (n, classes + 1): the most for each class, and last whether it is centred in a region
    to ignore. And the index of the target that it overlaps most, or -1.
    """
    sizes = np.sqrt(np.abs(np.linalg.det(poses[:, :, :2])))
    shared, nearest = np.zeros((len(poses), len(scenes.labels) + 1)), np.full(len(poses), -1)
    _overlaps(scenes.objects, scenes.bounds, np.array(where), poses, sizes, shared, nearest)
    return shared, nearest


@kernel
def _overlaps(
    objects: np.ndarray,
    bounds: np.ndarray,
    where: np.ndarray,
    poses: np.ndarray,
    sizes: np.ndarray,
    shared: np.ndarray,
    nearest: np.ndarray,
) -> None:
    for n in range(len(poses)):
        size, most = sizes[n], 0.0
        for i in range(bounds[where[n]], bounds[where[n] + 1]):
            thing = objects[i]
            dx, dy = abs(thing.x - poses[n, 0, 2]), abs(thing.y - poses[n, 1, 2])
            if thing.label == IGNORED and dx < thing.width / 2 and dy < thing.height / 2:
                shared[n, -1] = 1
            reach, least = (size + thing.size) / 2, min(size, thing.size)
            if thing.label >= 0 and max(dx, dy) < reach:
                common = min(reach - dx, least) * min(reach - dy, least)
                part = common / (size**2 + thing.size**2 - common)
                shared[n, thing.label] = max(shared[n, thing.label], part)
                if part > most:
                    most, nearest[n] = part, i
