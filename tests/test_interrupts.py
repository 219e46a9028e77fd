"""Ctrl-C at the worst moments, which are chosen here by standing in for a library."""

import os
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

CTRL_C = "signal.raise_signal(signal.SIGINT)"
PLACES = {
    "an import": ("typer", CTRL_C),
    "an extension's start-up": (
        "cv2",
        f"try: {CTRL_C}\nexcept BaseException as error: raise ImportError from error",
    ),
    "the compiler's callback": ("cv2", f"ctypes.CFUNCTYPE(None)(lambda: {CTRL_C})()"),
}


@pytest.mark.parametrize("place", PLACES)
def test_ctrl_c_prints_no_traceback(tmp_path, bank_path, place):
    module, code = PLACES[place]
    (tmp_path / f"{module}.py").write_text(f"import ctypes, signal\n{code}\n")
    done = subprocess.run(
        [sys.executable, "-m", "streamdet", "bench", bank_path],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as in a terminal
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stderr.strip()) == (130, "")
