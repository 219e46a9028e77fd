"""The process that helps with a machine's first compilation."""

import subprocess
import sys

import msgpack
import numba
import psutil
import pytest

from streamdet import Bank
from streamdet.workers import compiling
from tests.conftest import FIXTURES


def helpers():
    return [p for p in psutil.Process().children() if compiling.__name__ in p.cmdline()]


def compile_something():
    numba.njit(lambda: 1)()


@pytest.mark.parametrize(("cores", "expected"), [(1, 0), (2, 1)])
def test_it_starts_once_when_a_kernel_is_missing_and_ends_with_its_pool(
    bank, monkeypatch, cores, expected
):
    monkeypatch.setattr(compiling, "usable_cores", lambda: cores)
    compiler = compiling.SecondCompiler([bank])
    try:
        assert not helpers()
        compile_something()
        compile_something()
        assert len(helpers()) == expected
    finally:
        compiler.close()
    compile_something()
    assert not helpers()


@pytest.mark.slow
def test_it_takes_every_kind_of_group_without_an_error():
    """Nobody reads its output, so a fault there would only show as a slow start."""
    banks = msgpack.packb([Bank.load(FIXTURES / "bank-v2.npz").to_bytes()])
    done = subprocess.run(
        [sys.executable, "-m", compiling.__name__], input=banks, capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")
