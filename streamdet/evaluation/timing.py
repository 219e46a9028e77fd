"""Times a detector stage by stage, for `streamdet bench`."""

import time
from pathlib import Path

import numpy as np

from streamdet.detection.detector import STAGES, Detector
from streamdet.media import read_frames

_MOST_FRAMES, _MOST_PIXELS = 200, 2**27


def first_frames(path: Path) -> list[np.ndarray]:
    frames, pixels = [], 0
    for frame in read_frames(path):
        frames.append(frame.pixels)
        pixels += frame.pixels.size
        if len(frames) == _MOST_FRAMES or pixels > _MOST_PIXELS:
            break
    return frames


def noise_frames(shape: tuple[int, int]) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.integers(256, size=shape, dtype=np.uint8) for _ in range(4)]


def measure(detector: Detector, frames: list[np.ndarray], seconds: float) -> str:
    """Search the frames round and round, at least once each, and tabulate the times."""
    detector.warm_up()
    rows: list[list[float]] = []
    found, end = 0, time.perf_counter() + seconds
    while len(rows) < len(frames) or time.perf_counter() < end:
        stages, start = dict.fromkeys(STAGES, 0.0), time.perf_counter()
        found += len(detector.detect(frames[len(rows) % len(frames)], timings=stages))
        rows.append([*stages.values(), time.perf_counter() - start])
    times_ms = 1e3 * np.array(rows)
    lines = [f"{'stage':<10}{'median ms':>11}{'p99 ms':>11}"]
    for name, column in zip((*STAGES, "frame"), times_ms.T, strict=True):
        lines.append(f"{name:<10}{np.median(column):>11.3f}{np.percentile(column, 99):>11.3f}")
    rate = 1e3 / times_ms[:, -1].mean()
    lines.append(f"{rate:.4g} frames/s for each worker, {found / len(rows):.3g} detections a frame")
    return "\n".join(lines)
