"""A long run under everyday wear. Exits with status 1 if memory, threads or descriptors grow.

Frames, raw and JPEG, go to an input with tracking. Every ten seconds the sender and the subscriber
are replaced, junk is sent, the metrics are scraped, and the config is reloaded: broken, then with
a second input, then without it.
"""

import sys
import time

import cv2
import numpy as np
import psutil

from benchmarks.daemon_common import arguments, paced, resident_mb, running
from tests.daemon.harness import free_address, make_input
from tests.wire.junk import junk

ROUND_S = 10
ALLOWED_GROWTH = {"memory (MB)": 5, "threads": 0, "descriptors": 0}


def main() -> None:
    args = arguments(__doc__, minutes=20.0, rate=20.0)
    jpeg = cv2.imencode(
        ".jpg", cv2.normalize(args.frames[0], None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    )[1]
    bad = [parts for _, parts in junk(40)]
    extra = make_input("extra", bind=free_address())
    samples, sent = [], 0
    with running(args.bank, inputs=[{"tracking": True, "max_age_s": 0.1}]) as daemon:
        process = psutil.Process(daemon.process.pid)
        for turn in range(max(4, round(60 * args.minutes / ROUND_S))):
            with daemon.publisher() as frames, daemon.subscriber() as results:
                for frame in paced(args.frames, args.rate, ROUND_S):
                    if (sent := sent + 1) % 10:
                        frames.send(frame, meta={"sent": sent})
                    else:
                        frames.send(jpeg.tobytes(), source="jpeg", encoding="jpeg")
                    results.receive(0)
                for parts in bad:
                    frames.send_parts(parts)
                sent += len(bad)
                processed, dropped = daemon.accounts(sent)
            assert not daemon.reload("[broken")
            for inputs in ([daemon.input(), extra], [daemon.input()]):
                daemon.config["inputs"] = inputs
                assert daemon.reload()
            daemon.wait_for(lambda: daemon.metric("output_peers") == 0)
            time.sleep(0.3)  # for the last request's thread and the closed sockets to go
            # A connecting socket holds a descriptor for a moment at each attempt.
            descriptors = min(process.num_fds() for _ in range(5))
            samples.append((resident_mb(daemon), process.num_threads(), descriptors))
            if turn % 6 == 0:
                print(
                    "{:5.0f} s: {:.1f} MB, {} threads, {} descriptors".format(
                        turn * ROUND_S, *samples[-1]
                    ),
                    flush=True,
                )
        status = daemon.stop()

    print(f"received {sent} = processed {processed:.0f} + dropped {dropped}; exit status {status}")
    _, early, _, late = (np.median(part, axis=0) for part in np.array_split(samples, 4))
    grew = False
    for (name, allowed), before, after in zip(ALLOWED_GROWTH.items(), early, late, strict=True):
        print(f"{name}: {before:.1f} in the second quarter, {after:.1f} in the last")
        grew |= after > before + allowed
    sys.exit(int(grew or status != 0))


if __name__ == "__main__":
    main()
