"""What the daemon's benchmarks share. Each runs the real program, on loopback."""

import argparse
import itertools
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from streamdet.media.images import read_image
from tests.daemon.harness import RunningDaemon

LOSSLESS = {"inputs": [{"socket": "pull", "overload": "block"}], "output": {"socket": "push"}}
_PICTURES = {".png", ".jpg", ".jpeg", ".tif", ".tiff"}


def arguments(description: str, **defaults: float) -> argparse.Namespace:
    """BANK, FRAMES, and an option for each default. `frames` comes back as a list of arrays."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("bank", type=Path)
    parser.add_argument("frames", type=Path, help="a folder of pictures")
    for name, value in defaults.items():
        parser.add_argument(f"--{name}", type=type(value), default=value, help=f"default {value}")
    parsed = parser.parse_args()
    paths = sorted(path for path in parsed.frames.rglob("*") if path.suffix.lower() in _PICTURES)
    if not paths:
        parser.error(f"{parsed.frames} holds no pictures")
    parsed.frames = [read_image(path) for path in paths[:100]]
    rows, cols = parsed.frames[0].shape[:2]
    print(f"{parsed.bank.name}, {len(parsed.frames)} frames of {cols}×{rows}")
    return parsed


@contextmanager
def running(bank: Path, **settings: object) -> Iterator[RunningDaemon]:
    with tempfile.TemporaryDirectory() as folder:
        settings.setdefault("wisdom", Path(folder, "wisdom"))
        with RunningDaemon(folder, bank, **settings) as daemon:
            yield daemon


def paced(frames: list[np.ndarray], rate: float, seconds: float) -> Iterator[np.ndarray]:
    """Yield the frames round and round, `rate` a second, for no longer than `seconds`."""
    start = time.perf_counter()
    for index, frame in enumerate(itertools.cycle(frames)):
        elapsed_s = time.perf_counter() - start
        if max(index / rate, elapsed_s) >= seconds:
            return
        if index / rate > elapsed_s:
            time.sleep(index / rate - elapsed_s)
        yield frame


def processes_of(daemon: RunningDaemon) -> list[psutil.Process]:
    return [own := psutil.Process(daemon.process.pid), *own.children()]


def used_s(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def resident_mb(daemon: RunningDaemon) -> float:
    """The daemon's own, and what its children do not share with it."""
    own, *children = (process.memory_info() for process in processes_of(daemon))
    return (own.rss + sum(child.rss - child.shared for child in children)) / 1e6
