"""Time from sender to subscriber through the daemon, beside `Detector.detect` on the same frames.

Both run at the same pace, so that both meet the same cold caches, and take turns of one second.
So does a bare ZeroMQ echo, which answers a frame at once: what any program would add.
"""

import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import zmq

from benchmarks.daemon_common import arguments, paced, running
from streamdet import Bank, Detector
from tests.daemon.harness import free_address, receive

ECHO = """
import sys, zmq
frames, results = (zmq.Context.instance().socket(kind) for kind in (zmq.PULL, zmq.PUSH))
frames.bind(sys.argv[1]), results.bind(sys.argv[2])
while frames.recv(copy=False):
    results.send(bytes(500))
"""


@contextmanager
def echo():
    """Yields a function that sends a frame to another process, and waits for the answer."""
    there, back = free_address(), free_address()
    with subprocess.Popen([sys.executable, "-c", ECHO, there, back]) as process:
        context = zmq.Context()
        frames, results = context.socket(zmq.PUSH), context.socket(zmq.PULL)
        try:
            frames.connect(there), results.connect(back)
            yield lambda frame: (frames.send(frame), results.recv())
        finally:
            context.destroy(linger=0)
            process.kill()


def main() -> None:
    args = arguments(__doc__, rate=100.0, seconds=20, workers=2)
    detector = Detector(Bank.load(args.bank))
    detector.warm_up()
    with running(args.bank, workers=args.workers) as daemon, echo() as bare:
        frames, results = daemon.publisher(), daemon.subscriber()
        ways = {
            "Detector.detect": detector.detect,
            "through the daemon": lambda frame: (frames.send(frame), receive(results, 1)),
            "a bare echo": bare,
        }
        times_ms = {name: [] for name in ways}
        for turn in range(args.seconds + 1):
            for name, way in ways.items():
                for frame in paced(args.frames, args.rate, 1):
                    start = time.perf_counter()
                    way(frame)
                    if turn:  # the first one warms up
                        times_ms[name].append(1e3 * (time.perf_counter() - start))
    figures = {name: np.percentile(times, [50, 99]) for name, times in times_ms.items()}
    figures["added"] = figures["through the daemon"] - figures["Detector.detect"]
    for name, (median, p99) in figures.items():
        print(f"{name:20} median {median:6.2f} ms   p99 {p99:6.2f} ms")


if __name__ == "__main__":
    main()
