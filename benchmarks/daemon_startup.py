"""Time from `streamdet run` to ready, without and with kept wisdom, and memory with two workers."""

import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.daemon_common import arguments, resident_mb, running
from tests.daemon.harness import receive


def main() -> None:
    args = arguments(__doc__, runs=5)
    ready_s, first_ms = [], []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(args.runs + 1):
            start = time.perf_counter()
            with running(args.bank, wisdom=Path(folder, "wisdom")) as daemon:
                ready_s.append(time.perf_counter() - start)
                frames, results = daemon.publisher(), daemon.subscriber()
                latencies_s = []
                for frame in args.frames:
                    frames.send(frame)
                    latencies_s.append(receive(results, 1)[0]["latency_s"])
                first_ms.append(1e3 * latencies_s[0])
                memory_mb = resident_mb(daemon)
    print(f"ready with no wisdom    {ready_s[0]:6.2f} s")
    print(f"ready with kept wisdom  {statistics.median(ready_s[1:]):6.2f} s")
    print(f"the first frame         {statistics.median(first_ms[1:]):6.1f} ms")
    print(f"memory after the frames {memory_mb:6.0f} MB")


if __name__ == "__main__":
    main()
