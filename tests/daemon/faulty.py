"""The real program, with a detector that misbehaves as each frame's `meta` tells it to.

Run as `python -m tests.daemon.faulty run CONFIG`.
"""

import os
import time

from streamdet.cli import main
from streamdet.processing.processor import FrameProcessor
from streamdet.workers.threads import ThreadPool

real_process, real_prepare = FrameProcessor.process, ThreadPool.prepare


def wait_for_file(path):
    while path and not os.path.exists(path):
        time.sleep(0.01)


def process(self, frame):
    orders = frame.meta if isinstance(frame.meta, dict) else {}
    time.sleep(orders.get("sleep_s", 0))
    wait_for_file(orders.get("wait_for"))
    if orders.get("raise"):
        raise RuntimeError("a planted fault")
    if orders.get("die"):
        raise SystemExit
    return real_process(self, frame)


def prepare(self, inputs):
    wait_for_file(os.environ.get("PLAN_AFTER"))
    return real_prepare(self, inputs)


if __name__ == "__main__":
    FrameProcessor.process, ThreadPool.prepare = process, prepare
    main()
