"""Table 1 of the MACH paper, on COIL-20 objects over real clutter."""

import cv2
import numpy as np
from scipy import ndimage

from benchmarks.papers.common import DATA, grey, print_table
from streamdet.evaluation.figures import HIT_PX, NEAR_HIT_PX
from streamdet.filters import AmplitudeNormalised, ClassStatistics, correlate, design

SIZE, OBJECT = 128, 64  # the paper's image size; the object fills its middle
BACKGROUND = 0.1  # the brightest that COIL's backdrop gets
ASPECTS = np.arange(0, 360, 10)
FILTERS = ("MACE", "UMACE", "GMACH", "MACH")


def views(number):
    """An object's 36 views on black, and the share of each pixel that the object covers."""
    pictures = [grey(DATA / "coil-20" / f"obj{number}__{aspect // 5}.png") for aspect in ASPECTS]

    def centred(picture):
        small = cv2.resize(picture, (OBJECT, OBJECT), interpolation=cv2.INTER_AREA)
        return np.pad(small, (SIZE - OBJECT) // 2)

    # Some objects' backgrounds are a few grey levels above black, and some have black parts.
    masks = np.array([ndimage.binary_fill_holes(p > BACKGROUND) for p in pictures], float)
    return tuple(np.array(list(map(centred, stack))) for stack in (pictures * masks, masks))


def patches(pictures, rng):
    for _ in ASPECTS:
        picture = pictures[rng.integers(len(pictures))]
        top, left = (rng.integers(n - SIZE + 1) for n in picture.shape)
        yield picture[top : top + SIZE, left : left + SIZE]


def planes(name, chips, scenes):
    if name == "MACE":
        return correlate(design("mace", ClassStatistics(chips)), scenes)
    return AmplitudeNormalised.fit(chips, name.lower()).correlate(scenes)


def peak_errors(name, chips, cover, scenes, trained):
    """Each scene's distance from the origin to the higher of the side and end filters' peaks."""
    # A side view is within 45° of the widest training view, or of its opposite.
    widest = ASPECTS[trained][cover[trained].any(axis=1).sum(axis=1).argmax()]
    side = (ASPECTS - widest + 45) % 180 < 90
    both = np.maximum(*(planes(name, chips[trained & part], scenes) for part in (side, ~side)))
    peaks = np.unravel_index(both.reshape(len(scenes), -1).argmax(axis=1), (SIZE, SIZE))
    return np.hypot(*((np.array(peaks) + SIZE // 2) % SIZE - SIZE // 2))


def table(pictures, trained):
    rng = np.random.default_rng(0)
    errors = {name: [] for name in FILTERS}
    for number in range(1, 11):
        chips, cover = views(number)
        scenes = chips + (1 - cover) * np.array(list(patches(pictures, rng)))
        for name in FILTERS:
            errors[name].append(peak_errors(name, chips, cover, scenes, trained))
    for name in FILTERS:
        error = np.array(errors[name])
        hit, missed = error <= HIT_PX, error > NEAR_HIT_PX
        average = f"{error[missed].mean():.1f}" if missed.any() else "-"
        unseen = (~missed[:, ~trained]).sum() if not trained.all() else "-"
        yield name, hit.sum(), (~hit & ~missed).sum(), missed.sum(), unseen, average


def main():
    header = ("Filter", "Hits", "Near hits", "Misses", "Unseen views found", "Mean error of misses")
    photographs = sorted((DATA / "uiuc-cars" / "TestImages").glob("*.pgm"))
    clutter = {
        "street photographs": [p for p in map(grey, photographs) if min(p.shape) >= SIZE],
        "SAR ground": [grey(path) for path in sorted((DATA / "sar-clutter").glob("*.png"))],
    }
    for kind, pictures in clutter.items():
        for step in (20, 10):
            title = f"Over {kind} ({len(pictures)} pictures), trained every {step}°"
            print_table(title, header, table(pictures, ASPECTS % step == 0))


if __name__ == "__main__":
    main()
