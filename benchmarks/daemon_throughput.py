"""Frames a second through the daemon with 1, 2, 4... workers, and its memory at that load.

The sender runs on the same machine, and takes its share of the cores.
"""

import itertools
import time

import psutil

from benchmarks.daemon_common import LOSSLESS, arguments, resident_mb, running
from streamdet.daemon.settings import usable_cores
from tests.daemon.harness import receive


def measure(args, workers: int) -> tuple[float, float, float]:
    """Frames a second, the daemon's CPU milliseconds a frame, and its megabytes."""
    with running(args.bank, workers=workers, **LOSSLESS) as daemon:
        frames, results = daemon.publisher(), daemon.subscriber()
        pictures = itertools.cycle(args.frames)
        process = psutil.Process(daemon.process.pid)
        batch = 4 * workers  # with two batches under way, no worker waits for a frame
        for _ in range(batch):
            frames.send(next(pictures))
        for seconds in (1, args.seconds):  # the first round warms up
            count, start, cpu_s = 0, time.perf_counter(), sum(process.cpu_times()[:2])
            while (elapsed_s := time.perf_counter() - start) < seconds:
                for _ in range(batch):
                    frames.send(next(pictures))
                count += len(receive(results, batch))
        cpu_s = sum(process.cpu_times()[:2]) - cpu_s
        return count / elapsed_s, 1e3 * cpu_s / count, resident_mb(daemon)


def main() -> None:
    args = arguments(__doc__, seconds=10.0, workers=max(2, min(usable_cores(), 8)))
    single = None
    for workers in sorted({min(2**n, args.workers) for n in range(11)}):
        rate, cpu_ms, memory_mb = measure(args, workers)
        single = single or rate
        print(
            f"{workers} worker(s): {rate:7.0f} frames/s  {rate / single:4.2f}×  "
            f"{cpu_ms:5.2f} ms of CPU a frame  {memory_mb:4.0f} MB"
        )


if __name__ == "__main__":
    main()
