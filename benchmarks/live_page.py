"""What an open live page, and kept evidence, each add to the daemon's latency and CPU use.

The demo's bank, tracking and 640×512 frames. The page is open in Chromium on this same machine.
Turns with the page, with evidence and with neither alternate, so that any drift falls on all three.
Run it on a quiet machine: on a busy one the median is far above p10, and measures the scheduler.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.daemon_common import paced, processes_of, running, used_s
from streamdet.daemon.live.watch import IDLE_S
from streamdet.demo.training import train_on_simulator
from streamdet.simulator import Simulator
from tests.daemon.harness import receive
from tests.live.browser import chromium

# Each round ends with the page, which stays on the frames' path for IDLE_S after it has closed.
TURNS = ("neither", "evidence", "page")


def measure(bank: Path, rate: float, rounds: int, seconds: float) -> None:
    pictures = list(map(Simulator().frame, range(300)))
    times_ms = {turn: [] for turn in TURNS}
    cpu_s = dict.fromkeys(TURNS, 0.0)
    with running(bank, inputs=[{"tracking": True}]) as daemon, chromium() as browser:
        frames, results = daemon.publisher(), daemon.subscriber()
        page, family = browser.new_page(), processes_of(daemon)

        def feed(seconds: float) -> list[float]:
            taken = []
            for picture in paced(pictures, rate, seconds):
                start = time.perf_counter()
                frames.send(picture)
                receive(results, 1)
                taken.append(1e3 * (time.perf_counter() - start))
            return taken

        for number, turn in enumerate(TURNS * rounds):
            # A new folder each time, so that the frames are not all copies of those already kept.
            evidence = {"folder": f"evidence{number}", "max_bytes": 3_000_000}
            daemon.input()["evidence"] = evidence if turn == "evidence" else None
            assert daemon.reload()
            page.goto(daemon.page_url if turn == "page" else "about:blank")
            feed(IDLE_S + 0.5 if number and turn == "neither" else 1)
            before_s = used_s(family)
            times_ms[turn] += feed(seconds)
            cpu_s[turn] += used_s(family) - before_s
            assert bool(page.locator(".box").count()) == (turn == "page")
        kept = daemon.metric("evidence_frames_total", outcome="kept")
        assert kept >= rounds
    for turn, taken in times_ms.items():
        p10, median, p99 = np.percentile(taken, [10, 50, 99])
        load = cpu_s[turn] / (rounds * seconds)
        times = f"p10 {p10:.2f} ms  median {median:.2f} ms  p99 {p99:.2f} ms"
        print(f"{turn:8}  {times}  CPU {load:.1%} of a core")
    for turn, name in (
        ("page", "an open page"),
        ("evidence", f"evidence ({kept:.0f} frames kept)"),
    ):
        added = np.median(times_ms[turn]) / np.median(times_ms["neither"]) - 1
        print(f"{name} changes the median by {added:+.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=float, default=30, help="frames a second; default 30")
    parser.add_argument("--rounds", type=int, default=4, help="default 4")
    parser.add_argument("--seconds", type=float, default=3, help="of each turn; default 3")
    parser.add_argument("--bank", type=Path, help="the demo's, if you have it; else it is trained")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if not (path := args.bank):
            train_on_simulator().save(path := Path(folder, "demo.npz"))
        measure(path, args.rate, args.rounds, args.seconds)
