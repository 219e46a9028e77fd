"""Follows docs/guide.md in an empty folder, with nothing changed but the ports."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest

from streamdet.config.loading import parse_config
from streamdet.labels import read_examples
from tests.daemon.harness import DEADLINE_S, ROOT, free_port
from tests.offline.commands import run

pytestmark = pytest.mark.slow

GUIDE = (ROOT / "docs" / "guide.md").read_text()
BLOCKS = re.findall(r"(<!-- not run: .*? -->\n)?```(\w+)\n(.*?)```", GUIDE, re.S)


def blocks(language, *, runnable=True):
    return [text for mark, kind, text in BLOCKS if kind == language and runnable != bool(mark)]


@pytest.mark.skipif(
    not all(map(shutil.which, ["curl", "prometheus"])), reason="needs curl and prometheus"
)
def test_its_commands_lead_to_detections(tmp_path):
    ports = {port: str(free_port()) for port in ("5555", "5556", "9464", "9099")}
    script = re.sub("|".join(ports), lambda port: ports[port[0]], "".join(blocks("sh")))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = {"REPO": ROOT, "PATH": path, "XDG_CACHE_HOME": tmp_path, "no_proxy": "127.0.0.1"}
    with (
        (tmp_path / "out").open("w") as out,
        subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=tmp_path,
            env=os.environ | env,
            stdout=out,
            start_new_session=True,
        ) as shell,
    ):
        try:
            assert shell.wait(3 * DEADLINE_S) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    printed = (tmp_path / "out").read_text()
    results = [json.loads(line) for line in printed.splitlines() if line.startswith('{"v"')]
    assert len(results) == 3
    for result in results:
        truck = next(d for d in result["detections"] if d["label"] == "truck" and not d["coasting"])
        assert truck["x"] == pytest.approx(59.5 + 5 * int(Path(result["meta"]["file"]).stem), abs=3)
    assert re.search(r'detections_total\{.*label="tank",source="camera"\} [1-9]', printed)
    assert '"job":"streamdet"' in printed
    assert (tmp_path / "report.html").exists()
    joined = {Path(example.name).parent.name for example in read_examples(tmp_path / "all.csv")}
    assert joined == {"train", "batch1"}
    assert printed.count("24 of 24 targets found") == 2
    (sample,) = blocks("csv")
    assert set(sample.split()) <= set((tmp_path / "train" / "labels.csv").read_text().split())

    (imagezmq,) = blocks("toml")
    config = re.sub(r"connect = .*\n", imagezmq, (tmp_path / "site.toml").read_text())
    assert parse_config(tomllib.loads(config), tmp_path).inputs[0].format == "imagezmq"


def test_the_options_that_it_only_mentions_exist():
    lines = re.findall(r"^streamdet (.*?)(?: &)?$", "".join(blocks("sh", runnable=False)), re.M)
    training = re.findall(r"`(--.*?)`", GUIDE)
    assert lines and training
    for line in [*lines, f"train {' '.join(training)}"]:
        assert run(*shlex.split(line), "--help").returncode == 0, line
