"""The kernel cache never runs old code, and never stops a run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import streamdet

pytestmark = pytest.mark.slow

CALLER = """
from streamdet.kernels.jit import kernel
from streamdet.callee import answer
@kernel
def ask():
    return answer()
"""
CALLEE = "from streamdet.kernels.jit import inline\n@inline\ndef answer():\n    return {}\n"


@pytest.fixture
def package(tmp_path):
    source, copy = Path(streamdet.__file__).parent, tmp_path / "streamdet"
    shutil.copytree(source / "kernels", copy / "kernels", ignore=lambda *_: ["__pycache__"])
    (copy / "__init__.py").touch()
    (copy / "caller.py").write_text(CALLER)
    (copy / "callee.py").write_text(CALLEE.format(1))
    return copy


def ask(package, before="", **settings):
    code = f"{before}\nfrom streamdet.caller import ask; print(ask(), len(ask.stats.cache_hits))"
    env = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | settings
    command = [sys.executable, "-B", "-c", code]
    done = subprocess.run(command, cwd=package.parent, env=env, capture_output=True, text=True)
    return done.stdout.strip(), done.stderr


def test_an_edited_callee_is_compiled_again_and_damage_heals(package):
    assert [ask(package), ask(package)] == [("1 0", ""), ("1 1", "")]
    (package / "callee.py").write_text(CALLEE.format(2))
    assert ask(package) == ("2 0", "")
    for suffix in ("nbi", "nbc"):
        (file,) = package.rglob(f"*.{suffix}")
        file.write_bytes(b"")
        assert ask(package) == ("2 0", "")
    assert ask(package) == ("2 1", "")


def test_with_nowhere_to_write_it_compiles_and_says_so(package):
    (blocked := package / "__pycache__").touch()
    answer, said = ask(package, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    assert answer == "1 0" and "NUMBA_CACHE_DIR" in said and "Traceback" not in said


def test_with_a_full_disk_it_compiles_and_says_so(package):
    answer, said = ask(package, "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (100, 100))")
    assert answer == "1 0" and "NUMBA_CACHE_DIR" in said and "Traceback" not in said
