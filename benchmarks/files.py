"""How fast `streamdet detect` gets through a folder, and what a tracker update costs."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from streamdet.cores import usable_cores
from streamdet.demo.training import train_on_simulator
from streamdet.detection.tracks import Tracker
from streamdet.offline.batch import Batch, search_files
from streamdet.offline.reading import Faults
from streamdet.processing.settings import SearchSettings
from streamdet.results import Detection
from streamdet.simulator import Simulator
from streamdet.workers.threads import ThreadPool


def folder_rate(frames: int) -> None:
    batch, sensor = Batch(SearchSettings({"demo": train_on_simulator()})), Simulator()
    with TemporaryDirectory() as folder:
        files = [Path(folder, f"{index}.png") for index in range(frames)]
        for index, file in enumerate(files):
            cv2.imwrite(str(file), sensor.frame(index))
        for workers in sorted({1, usable_cores()}):
            results = search_files(batch, files, Faults(), ThreadPool(workers), workers)
            times = [time.perf_counter() for _ in results]
            steady = times[frames // 10 :]
            rate = (len(steady) - 1) / (steady[-1] - steady[0])
            print(f"640×512 PNG files, {workers} worker(s): {rate:.0f} frames/s")


def tracker_cost() -> None:
    tracker, seconds = Tracker(), []
    grid = (25.0 * np.indices((40, 25)).reshape(2, -1).T).tolist()
    for seq in range(50):
        detections = [Detection("a", x + 3 * seq, y, 20, 16, 0.9, 0.9) for x, y in grid]
        start = time.perf_counter()
        tracker.update(detections, seq)
        seconds.append(time.perf_counter() - start)
    print(f"tracker update, 1,000 objects: median {1000 * np.median(seconds):.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=1000)
    folder_rate(parser.parse_args().frames)
    tracker_cost()
