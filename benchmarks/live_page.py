"""What an open live page adds to the daemon's latency and CPU use.

The demo's bank, tracking and 640×512 frames. The page is open in Chromium on this same machine,
and turns with it open and closed alternate, so that any drift falls on both.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.daemon_common import paced, running
from streamdet.daemon.live.watch import IDLE_S
from streamdet.demo.training import train_on_simulator
from streamdet.simulator import Simulator
from tests.daemon.harness import receive
from tests.live.browser import chromium


def measure(bank: Path, rate: float, rounds: int, seconds: float) -> None:
    pictures = list(map(Simulator().frame, range(300)))
    times_ms = {"closed": [], "open": []}
    cpu_s = dict.fromkeys(times_ms, 0.0)
    with running(bank, inputs=[{"tracking": True}]) as daemon, chromium() as browser:
        frames, results = daemon.publisher(), daemon.subscriber()
        page, process = browser.new_page(), psutil.Process(daemon.process.pid)

        def feed(seconds: float) -> list[float]:
            taken = []
            for picture in paced(pictures, rate, seconds):
                start = time.perf_counter()
                frames.send(picture)
                receive(results, 1)
                taken.append(1e3 * (time.perf_counter() - start))
            return taken

        for state in [*times_ms] * rounds:
            page.goto(daemon.page_url if state == "open" else "about:blank")
            feed(2 if state == "open" else IDLE_S + 1)
            before_s = sum(process.cpu_times()[:2])
            times_ms[state] += feed(seconds)
            cpu_s[state] += sum(process.cpu_times()[:2]) - before_s
            assert bool(page.locator(".box").count()) == (state == "open")
    for state, taken in times_ms.items():
        median, p99 = np.percentile(taken, [50, 99])
        load = cpu_s[state] / (rounds * seconds)
        print(f"page {state:6}  median {median:.2f} ms  p99 {p99:.2f} ms  CPU {load:.1%} of a core")
    added = np.median(times_ms["open"]) / np.median(times_ms["closed"]) - 1
    print(f"an open page changes the median by {added:+.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=float, default=30, help="frames a second; default 30")
    parser.add_argument("--rounds", type=int, default=6, help="default 6")
    parser.add_argument("--seconds", type=float, default=5, help="of each turn; default 5")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        train_on_simulator().save(path := Path(folder, "demo.npz"))
        measure(path, args.rate, args.rounds, args.seconds)
