"""One template: its pose errors, how it stands light and cover, and its speed.

Times are the thread's CPU time, on one thread. Speed is also given in calls of one upright
`cv2.matchTemplate` on the same pictures, timed in the same run.
"""

import argparse
import time
from collections.abc import Callable

import cv2
import numpy as np

from benchmarks.crops import DATA, FAULTS, Crop, crops, posed
from streamdet import Bank, Detector, train
from streamdet.labels import Box, Example
from streamdet.media import read_image

EVERY_POSE = {"rotations": (0, 360), "scales": (0.8, 1.25)}


def pose_errors(seed: int, count: int, faults: tuple[str, ...] = FAULTS) -> dict[str, np.ndarray]:
    """For no fault and for each: rows of errors in pixels, degrees and percent; inf if missed."""
    rng, errors = np.random.default_rng(seed), {fault: [] for fault in ("none", *faults)}
    for crop in crops(seed, count, 70, 220):
        detector = Detector(crop.bank(**EVERY_POSE))
        for fault, rows in errors.items():
            angle, scale = rng.uniform(0, 360), np.exp(rng.uniform(*np.log(EVERY_POSE["scales"])))
            frame, x, y = posed(crop, rng, angle, scale, None if fault == "none" else fault)
            found = [
                (np.hypot(d.x - x, d.y - y), (d.angle - angle + 180) % 360 - 180, d.scale / scale)
                for d in detector.detect(frame)
            ]
            distance, turn, ratio = min(found, default=(np.inf,) * 3)
            rows.append((distance, turn, 100 * (ratio - 1)) if distance < 5 else (np.inf,) * 3)
    return {fault: np.array(rows) for fault, rows in errors.items()}


def accuracy(seed: int, count: int) -> None:
    print(f"{count} crops of 70 to 220 px, at any angle and at scales from 0.8 to 1.25")
    for fault, errors in pose_errors(seed, count).items():
        found = errors[np.isfinite(errors[:, 0])]
        rms, median = np.sqrt(np.mean(found**2, axis=0)), np.median(np.abs(found), axis=0)
        print(
            f"  {fault:<7} found {len(found) / count:.1%}, within 0.3 px "
            f"{np.mean(errors[:, 0] <= 0.3):.1%}; "
            "RMS {:.3f} px, {:.3f}°, {:.3f}%; median {:.3f} px, {:.3f}°, {:.3f}%".format(
                *rms, *median
            )
        )


def seconds(*jobs: Callable[[], object], repeats: int = 9) -> np.ndarray:
    """The median time of each job. They take turns, so that all meet the same machine."""
    times = np.empty((repeats, len(jobs)))
    for i, k in np.ndindex(times.shape):
        jobs[k]()  # or it would pay for what the other left in the cache
        start = time.thread_time()
        jobs[k]()
        times[i, k] = time.thread_time() - start
    return np.median(times, axis=0)


def against_opencv(bank: Bank, template: np.ndarray, frame: np.ndarray) -> tuple[float, str]:
    detector, template = Detector(bank), np.ascontiguousarray(template)
    own, peer = seconds(
        lambda: detector.detect(frame),
        lambda: cv2.matchTemplate(frame, template, cv2.TM_CCOEFF_NORMED),
    )
    sizes = "{}×{} in {}×{}".format(*template.shape[1::-1], *frame.shape[1::-1])
    found = len(detector.detect(frame))
    return own / peer, f"{sizes}: {own * 1e3:.2f} ms, {own / peer:.2f} calls, {found} found"


def speed(seed: int, colour: bool) -> None:
    print("At all rotations")
    if DATA.is_dir():
        for name, template, scene in (
            ("chip marking", "matching/speed-chip-marking/template.png", "scene.png"),
            ("clips", "parts/clip.png", "clips.png"),
        ):
            path = DATA / template
            pictures = read_image(path), read_image(path.with_name(scene))
            print(f"  {name}, {against_opencv(train(path, rotations=(0, 360)), *pictures)[1]}")
    ratios, sample = [], list(crops(seed, 20, 80, 220, colour))
    for crop in sample:
        ratio, text = against_opencv(crop.bank(rotations=(0, 360)), crop.pixels, crop.picture)
        ratios.append(ratio)
        print(f"  crop, {text}")
    print(
        f"  the crops: median {np.median(ratios):.2f} calls, most {max(ratios):.2f}; "
        f"{np.count_nonzero(np.array(ratios) <= 0.6)} of {len(ratios)} within 0.6"
    )
    crop = next(each for each in sample if max(each.width, each.height) <= 120)
    top, left = max(crop.top - 4, 0), max(crop.left - 4, 0)
    others = np.hstack([each.picture[:128, :128] for each in sample if each is not crop])
    large = np.tile(others, (17, 2, 1)[: others.ndim])[:2160, :3840].copy()
    large[1000 : 1000 + crop.height, 2000 : 2000 + crop.width] = crop.pixels
    for frame in (crop.picture[top : top + 128, left : left + 128].copy(), large):
        print(f"  crop, {against_opencv(crop.bank(rotations=(0, 360)), crop.pixels, frame)[1]}")


def tray(seed: int) -> None:
    """What each further object costs: its screen peak, its fit and its detection."""
    crop: Crop = next(crops(seed, 1, 100, 100))
    detector = Detector(crop.bank(rotations=(0, 360)))
    spaced = np.pad(crop.pixels, 10, mode="constant", constant_values=128)
    full = np.tile(spaced, (8, 8))
    one = np.pad(spaced, [(0, 7 * side) for side in spaced.shape], constant_values=128)
    many, single = seconds(lambda: detector.detect(full), lambda: detector.detect(one))
    found = len(detector.detect(full))
    print(f"A tray of 64: {found} found, {(many - single) / 63 * 1e3:.3f} ms for each")


def training(seed: int) -> None:
    picture = next(crops(seed, 1, 260, 260)).pixels
    train([Example("part", picture, (Box("part", 0, 0, 260, 260),))])  # compiles
    for side in (24, 270, 1000, 2000):
        pixels = cv2.resize(picture, (side, side), interpolation=cv2.INTER_CUBIC)
        start = time.thread_time()
        train([Example("part", pixels, (Box("part", 0, 0, side, side),))], **EVERY_POSE)
        print(f"Training {side}×{side} at every pose: {time.thread_time() - start:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ("accuracy", "speed", "tray", "training")
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--crops", type=int, default=100, help="for accuracy")
    parser.add_argument("--colour", action="store_true", help="for speed")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    jobs = (
        lambda: accuracy(args.seed, args.crops),
        lambda: speed(args.seed, args.colour),
        lambda: tray(args.seed),
        lambda: training(args.seed),
    )
    for part, job in zip(parts, jobs, strict=True):
        if args.only in (None, part):
            job()
