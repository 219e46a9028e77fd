"""Frames a second through the daemon with 1, 2, 4... workers, and its memory at that load.

The daemons take turns of a second, so that a machine whose speed drifts treats them alike. The
sender runs on the same machine and takes its share of the cores, so it copies no pixels. The
second rate allows for it: it leaves out the time that the workers lacked because the sender had it.
"""

import itertools
import time
from contextlib import ExitStack

import numpy as np
import psutil
import zmq

from benchmarks.daemon_common import LOSSLESS, arguments, resident_mb, running
from streamdet.cores import usable_cores
from streamdet.wire.native import encode_frame
from tests.daemon.harness import receive


def turns(daemon, workers, pictures):
    """Yields each turn's frames a second, that allowing for the sender, and CPU ms a frame."""
    frames, results = daemon.publisher(), daemon.subscriber()
    pictures = enumerate(itertools.cycle(pictures))
    process = psutil.Process(daemon.process.pid)
    batch = 8 * workers  # with two batches under way, no worker waits for a frame

    def send():
        for seq, picture in itertools.islice(pictures, batch):
            topic, header, pixels = encode_frame(picture, "camera", seq)
            frames.send_parts([topic, header, zmq.Frame(pixels, copy=False)])

    while True:
        start, cpu_s = time.perf_counter(), sum(process.cpu_times()[:2])
        own_s = time.process_time()
        send()
        count = 0
        while time.perf_counter() - start < 1:
            send()
            count += len(receive(results, batch))
        count += len(receive(results, batch))
        cpu_s = sum(process.cpu_times()[:2]) - cpu_s
        wall_s, own_s = time.perf_counter() - start, time.process_time() - own_s
        taken_s = max(0, own_s - max(0, usable_cores() - workers) * wall_s)  # idle cores go first
        yield count / wall_s, count / (wall_s - taken_s / workers), 1e3 * cpu_s / count


def main():
    args = arguments(__doc__, turns=15, workers=max(2, min(usable_cores(), 8)))
    counts = sorted({min(2**n, args.workers) for n in range(11)})
    with ExitStack() as stack:
        daemons = [stack.enter_context(running(args.bank, workers=n, **LOSSLESS)) for n in counts]
        loads = [turns(daemon, n, args.frames) for daemon, n in zip(daemons, counts, strict=True)]
        rounds = [[next(load) for load in loads] for _ in range(args.turns + 1)]
        rates, allowed, cpu_ms = np.array(rounds[1:]).T  # the first round warms up
        for i, (daemon, workers) in enumerate(zip(daemons, counts, strict=True)):
            low, gain, high = np.percentile(allowed[i] / allowed[0], [25, 50, 75])
            print(
                f"{workers} worker(s): {np.median(rates[i]):7.0f} frames/s  "
                f"{np.median(rates[i] / rates[0]):4.2f}×;  allowing for the sender "
                f"{np.median(allowed[i]):7.0f} frames/s  "
                f"{gain:4.2f}× (quartiles {low:4.2f} and {high:4.2f})  "
                f"{np.median(cpu_ms[i]):5.2f} ms of CPU a frame  {resident_mb(daemon):4.0f} MB"
            )


if __name__ == "__main__":
    main()
