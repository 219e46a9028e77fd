"""Frames a second for each core, what Ray adds to a frame, and a projection to many cameras.

The Ray cluster has two nodes in a network namespace of its own, so run this as root or under
`unshare -rn`. The head has no CPU, so that every frame goes to the other node.
"""

import math
import time
from contextlib import closing
from itertools import cycle

import numpy as np
import psutil

from benchmarks.daemon_common import arguments, paced, running, used_s
from tests.daemon.harness import receive
from tests.workers.harness import Cluster, own_network

HEADROOM = 0.7  # the share of each core that the projection plans to use


class Subject:
    """A running daemon, and what its frames have cost."""

    def __init__(self, daemon):
        self._frames, self._results = daemon.publisher(), daemon.subscriber()
        self._process = psutil.Process(daemon.process.pid)

    def latency_ms(self, frame):
        start = time.perf_counter()
        self._frames.send(frame)
        receive(self._results, 1)
        return 1e3 * (time.perf_counter() - start)

    def cpu_ms(self, frames, seconds, others=()):
        """CPU time a frame with the worker kept busy: the daemon's, and that of the `others`."""

        def used():
            return np.array([used_s([self._process]), used_s(others)])

        count, before, end = 0, used(), time.perf_counter() + seconds
        while time.perf_counter() < end:
            for frame in frames:
                self._frames.send(frame)
            count += len(receive(self._results, len(frames)))
        return 1e3 * (used() - before) / count


def measure(args):
    with own_network(), closing(Cluster(cpus=0)) as cluster:
        node = cluster.add_node()
        on_ray = {"cluster": {"ray": cluster.address}, "env": cluster.env}
        with running(args.bank, workers=1) as one, running(args.bank, workers=1, **on_ray) as two:
            threads, ray = Subject(one), Subject(two)
            for seconds in 1, 2 * args.seconds:  # the first round warms up
                # Each frame goes to both in turn, so that both meet the same noise.
                twice = [frame for frame in args.frames for _ in range(2)]
                turns = zip(cycle([threads, ray]), paced(twice, args.rate, seconds))
                times_ms = [subject.latency_ms(frame) for subject, frame in turns]
            local_ms, _ = threads.cpu_ms(args.frames, args.seconds)
            daemon_ms, node_ms = ray.cpu_ms(args.frames, args.seconds, node.processes())
    here, there = (np.percentile(times_ms[first::2], [50, 99]) for first in (0, 1))
    for name, (median, p99) in {"threads": here, "Ray": there, "Ray adds": there - here}.items():
        print(f"{name:8}  median {median:5.2f} ms   p99 {p99:5.2f} ms")
    print(f"threads: {1e3 / local_ms:.0f} frames/s for each core")
    print(f"Ray: {1e3 / node_ms:.0f} frames/s for each core of a worker node")
    print(f"Ray: {1e3 / daemon_ms:.0f} frames/s for each core of the daemon")
    return local_ms, node_ms, daemon_ms


def project(args, local_ms, node_ms, daemon_ms):
    print(f"\nProjection for cameras at {args.fps:g} frames/s, with cores {HEADROOM:.0%} busy:\n")
    print("| Cameras | Raw frames | Cores, on threads | Cores, on Ray | Daemons, on Ray |")
    print("|---|---|---|---|---|")
    for cameras in 10, 100, 1000:
        rate = cameras * args.fps
        local, both, daemons = (
            math.ceil(rate * ms / 1e3 / HEADROOM)
            for ms in (local_ms, node_ms + daemon_ms, daemon_ms)
        )
        gigabits = 8e-9 * rate * args.frames[0].nbytes
        print(f"| {cameras:,} | {gigabits:.1f} Gbit/s | {local} | {both} | {daemons} |")


def main() -> None:
    args = arguments(__doc__, rate=50.0, seconds=10, fps=30.0)
    project(args, *measure(args))


if __name__ == "__main__":
    main()
