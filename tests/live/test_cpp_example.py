import re
import shlex
import shutil
import subprocess

import pytest

from tests.daemon.harness import DEADLINE_S, ROOT
from tests.scenes import COLS, ROWS, scene

SOURCE = ROOT / "docs" / "examples" / "send_frame.cpp"


def has_headers():
    probe = b"#if !__has_include(<zmq.hpp>) || !__has_include(<msgpack.hpp>)\n#error\n#endif\n"
    done = subprocess.run(["g++", "-E", "-xc++", "-"], input=probe, capture_output=True)
    return done.returncode == 0


def test_the_example_builds_as_its_comment_says_and_reads_its_result(start_daemon, tmp_path):
    if not (shutil.which("g++") and has_headers()):
        pytest.skip("needs g++, libzmq3-dev, cppzmq-dev and libmsgpack-cxx-dev")
    shutil.copy(SOURCE, tmp_path)
    build = re.search(r"//   (g\+\+ .*)", SOURCE.read_text())[1]
    subprocess.run([*shlex.split(build), "-Wall", "-Werror"], cwd=tmp_path, check=True)
    scene([("alpha", 100, 20), ("beta", 15, 70)]).tofile(tmp_path / "pixels.raw")
    daemon = start_daemon()
    addresses = daemon.address(), daemon.config["output"]["bind"]
    command = ["./send_frame", "pixels.raw", "120", "160", *addresses]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True, timeout=DEADLINE_S)
    found = sorted(re.findall(r"(\w+) x=(\S+) y=(\S+)", printed))
    assert [(k, float(x) - (COLS - 1) / 2, float(y) - (ROWS - 1) / 2) for k, x, y in found] == [
        ("alpha", pytest.approx(100, abs=1), pytest.approx(20, abs=1)),
        ("beta", pytest.approx(15, abs=1), pytest.approx(70, abs=1)),
    ]
    assert daemon.metric("frames_dropped_total") == 0
