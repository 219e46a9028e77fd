"""Result age and memory under overload. Exits with status 1 if the daemon breaks its promise.

The bank is loaded under `--copies` names, which makes a frame that much slower, so that a sender
on the same machine can outrun one worker by `--factor`. Age runs from the sender's clock to the
subscriber's, so it includes any backlog in ZeroMQ and TCP.
"""

import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.daemon_common import arguments, paced, resident_mb, running
from tests.daemon.harness import receive

MAX_AGE_S = 0.1
FLAT_MB = 10


def main() -> None:
    args = arguments(__doc__, seconds=60.0, factor=5.0, copies=4)
    banks = {f"copy-{n}": {"path": args.bank.absolute()} for n in range(args.copies)}
    with running(args.bank, workers=1, banks=banks, inputs=[{"max_age_s": MAX_AGE_S}]) as daemon:
        frames, results = daemon.publisher(), daemon.subscriber()
        times_s = []
        for frame in 2 * args.frames:
            frames.send(frame)
            times_s.append(receive(results, 1)[0]["latency_s"])
        frame_s = statistics.mean(times_s[len(args.frames) :])

        burst = int(0.75 * MAX_AGE_S / frame_s)
        for n in range(burst):
            frames.send(args.frames[n % len(args.frames)])
        sent = len(times_s) + burst
        processed, lost = daemon.accounts(sent)
        receive(results, int(processed) - len(times_s))

        def flood() -> int:
            return len(
                [frames.send(f) for f in paced(args.frames, args.factor / frame_s, args.seconds)]
            )

        ages_s, memory_mb = [], []
        with ThreadPoolExecutor(1) as pool:
            flooded = pool.submit(flood)
            while (result := results.receive(1)) or not flooded.done():
                if result:
                    ages_s.append((time.time_ns() - result["captured_ns"]) / 1e9)
                    if len(ages_s) % 20 == 0:
                        memory_mb.append(resident_mb(daemon))
        received = daemon.metric("frames_received_total")
        processed, dropped = daemon.accounts(received)

    p99_s, bound_s = np.percentile(ages_s, 99), MAX_AGE_S + 4 * frame_s
    _, early, _, late = (np.median(quarter) for quarter in np.array_split(memory_mb, 4))
    print(f"a frame takes {1e3 * frame_s:.2f} ms; a burst of {burst} lost {sum(lost.values()):.0f}")
    print(
        f"offered {flooded.result() / args.seconds * frame_s:.1f}× capacity for {args.seconds:g} s"
    )
    print(f"received {received:.0f} = processed {processed:.0f} + dropped {dropped}")
    print(f"the sender discarded {sent + flooded.result() - received:.0f}")
    print(f"result age: p99 {1e3 * p99_s:.1f} ms against a bound of {1e3 * bound_s:.1f} ms")
    print(f"memory: {early:.0f} MB in the second quarter, {late:.0f} MB in the last")
    sys.exit(int(bool(lost) or p99_s > bound_s or late > early + FLAT_MB))


if __name__ == "__main__":
    main()
