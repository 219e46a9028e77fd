"""Run the real commands."""

import json
import subprocess
import sys
from contextlib import contextmanager

DEADLINE_S = 120


def run(*arguments):
    command = [sys.executable, "-m", "streamdet", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE_S)
    assert "Traceback" not in done.stderr
    return done


@contextmanager
def started(*arguments):
    command = [sys.executable, "-m", "streamdet", *map(str, arguments)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def results(text):
    return [json.loads(line) for line in text.splitlines()]
