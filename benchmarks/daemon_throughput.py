"""Frames a second through the daemon with 1, 2, 4... threads or processes, and its memory.

The daemons take turns of a second, so that a machine whose speed drifts treats them alike. The
sender runs on the same machine and takes its share of the cores, so it copies no pixels. The
second rate allows for it: it leaves out the time that the workers lacked because the sender had it.
"""

import itertools
import time
from contextlib import ExitStack

import numpy as np
import zmq

from benchmarks.daemon_common import LOSSLESS, arguments, processes_of, resident_mb, running, used_s
from streamdet.cores import usable_cores
from streamdet.wire.native import encode_frame
from tests.daemon.harness import receive


def turns(daemon, workers, pictures):
    """Yields each turn's frames a second, that allowing for the sender, and CPU ms a frame."""
    frames, results = daemon.publisher(), daemon.subscriber()
    pictures = enumerate(itertools.cycle(pictures))
    family = processes_of(daemon)
    batch = 8 * workers  # with two batches under way, no worker waits for a frame

    def send():
        for seq, picture in itertools.islice(pictures, batch):
            topic, header, pixels = encode_frame(picture, "camera", seq)
            frames.send_parts([topic, header, zmq.Frame(pixels, copy=False)])

    while True:
        start, cpu_s = time.perf_counter(), used_s(family)
        own_s = time.process_time()
        send()
        count = 0
        while time.perf_counter() - start < 1:
            send()
            count += len(receive(results, batch))
        count += len(receive(results, batch))
        cpu_s = used_s(family) - cpu_s
        wall_s, own_s = time.perf_counter() - start, time.process_time() - own_s
        taken_s = max(0, own_s - max(0, usable_cores() - workers) * wall_s)  # idle cores go first
        yield count / wall_s, count / (wall_s - taken_s / workers), 1e3 * cpu_s / count


def main():
    args = arguments(__doc__, turns=15, workers=max(2, min(usable_cores(), 8)))
    counts = sorted({min(2**n, args.workers) for n in range(11)})
    pools = [{"workers": n} for n in counts]
    pools += [{"workers": n, "processes": True} for n in counts[1:]]
    with ExitStack() as stack:
        daemons = [stack.enter_context(running(args.bank, **pool, **LOSSLESS)) for pool in pools]
        loads = [turns(d, d.config["workers"], args.frames) for d in daemons]
        rounds = [[next(load) for load in loads] for _ in range(args.turns + 1)]
        rates, allowed, cpu_ms = np.array(rounds[1:]).T  # the first round warms up
        for i, (daemon, pool) in enumerate(zip(daemons, pools, strict=True)):
            kind = "processes" if "processes" in pool else "thread(s)"
            low, gain, high = np.percentile(allowed[i] / allowed[0], [25, 50, 75])
            print(
                f"{pool['workers']} {kind}: {np.median(rates[i]):7.0f} frames/s  "
                f"{np.median(rates[i] / rates[0]):4.2f}×;  allowing for the sender "
                f"{np.median(allowed[i]):7.0f} frames/s  "
                f"{gain:4.2f}× (quartiles {low:4.2f} and {high:4.2f})  "
                f"{np.median(cpu_ms[i]):5.2f} ms of CPU a frame  {resident_mb(daemon):4.0f} MB"
            )


if __name__ == "__main__":
    main()
