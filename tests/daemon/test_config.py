import re
import shutil
import subprocess
import sys
import tomllib

import cv2
import numpy as np
import pytest

from streamdet import InputError
from streamdet.cli.keygen import keygen
from streamdet.config import schema
from streamdet.config.loading import load_config, needing_restart, search_settings
from streamdet.daemon.streams import DROP_REASONS
from tests.daemon.harness import ROOT

MINIMAL = """
[banks.vehicles]
path = "vehicles.npz"
[[inputs]]
name = "camera"
connect = "tcp://127.0.0.1:5555"
"""
EXAMPLE = (ROOT / "config" / "streamdet.toml").read_text()


@pytest.fixture
def load(tmp_path, bank_path):
    """Loads a config's text from a folder that has every file which the examples name."""
    shutil.copy(bank_path, tmp_path / "vehicles.npz")
    cv2.imwrite(str(tmp_path / "mask.png"), np.tri(512, 640, dtype=np.uint8) * 255)
    cv2.imwrite(str(tmp_path / "black.png"), np.zeros((5, 5), np.uint8))
    for name in ("daemon", "camera", "viewer"):
        keygen(tmp_path / "keys" / name)

    def load(text):
        (tmp_path / "c.toml").write_bytes(text.encode())
        return load_config(tmp_path / "c.toml")

    return load


def test_the_defaults_stay_on_loopback(load):
    config = load("\ufeff" + MINIMAL.replace("\n", "\r\n"))
    (entry,) = config.inputs
    assert (entry.socket, entry.overload, entry.max_age_s) == ("sub", "latest", None)
    assert entry.tracking is None
    assert (config.output.bind, config.http.listen) == (["tcp://127.0.0.1:5556"], "127.0.0.1:9464")
    with pytest.raises(InputError, match="no input 'cam'; it has 'camera'"):
        search_settings(config, "cam")


def test_the_example_is_valid_as_it_is_and_with_every_key_set(load):
    assert len(load(EXAMPLE).inputs) == 1
    full = load(re.sub(r"^#(?=\S)", "", EXAMPLE, flags=re.M))
    assert len(full.inputs) == 2
    assert search_settings(full, "camera").mask[[-1, 0], [0, -1]].tolist() == [True, False]


def test_the_manuals_examples_are_valid(load):
    blocks = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/configuration.md").read_text(), re.S)
    assert len(blocks) >= 3
    for block in blocks:
        assert load(block if "banks" in tomllib.loads(block) else MINIMAL.split("[[")[0] + block)


def test_the_manual_has_every_key():
    manual = (ROOT / "docs/configuration.md").read_text()
    sections = [v for v in vars(schema).values() if type(v) is type(schema.Section)]
    keys = {f.alias or name for kind in sections for name, f in kind.model_fields.items()}
    assert len(keys) > 40
    assert {key for key in keys if not re.search(rf"[`\[.]{key}[`\].]", manual)} == set()


def test_the_manual_has_every_metric_and_reason(start_daemon):
    manual = (ROOT / "docs/metrics.md").read_text()
    exported = set(re.findall(r"# TYPE streamdet_(\w+)", start_daemon().get("/metrics")[1]))
    listed = set(re.findall(r"^\| `(\w+)`", manual, re.M))
    assert listed == {n for n in exported if not n.startswith("process_")} | set(DROP_REASONS)


@pytest.mark.slow
def test_check_reports_every_error_at_once_with_its_key(load, tmp_path):
    (tmp_path / "c.toml").write_text("""
        wokers = 2
        [banks.vehicles]
        path = "missing.npz"
        [[inputs]]
        name = "camera"
        connect = "127.0.0.1:5555"
        overload = "block"
        max_age_s = "1"
        banks = ["boats"]
        [[inputs]]
        name = "camera"
        socket = "req"
        format = "raw"
        dtype = "uint12"
        mask = "black.png"
        tracking = { confirm_hits = 9 }
        [output]
        curve = { secret_key = "keys/daemon.key" }
    """)
    command = [sys.executable, "-m", "streamdet", "check", tmp_path / "c.toml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "wokers: unknown key; did you mean 'workers'?" in done.stderr
    assert set(re.findall(r"^  (\S+):", done.stderr, re.M)) == {
        *("wokers", "banks.vehicles.path", "output.curve", "output.curve.secret_key", "inputs[1]"),
        *(f"inputs[0].{key}" for key in ("connect[0]", "overload", "max_age_s", "banks")),
        *(f"inputs[1].{key}" for key in ("name", "socket", "dtype", "shape", "mask", "tracking")),
    }

    (tmp_path / "c.toml").write_text(MINIMAL + 'mask = "mask.png"')
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "hides 60% of the frame" in done.stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "banks: is required"),
        ("a = " + "[" * 5000, "not valid TOML"),
        (MINIMAL + "name = 1\n", "line 7"),
        (MINIMAL.replace("[[inputs]]", "[inputs]"), "two pairs of brackets"),
        (MINIMAL + "workers = 2", "inputs[0].workers: unknown key in this table"),
        (MINIMAL.replace("127.0.0.1", "*"), "only `bind` takes"),
        (MINIMAL.replace("5555", "99999"), "is not like"),
        (MINIMAL + 'bind = "ipc://a"', "either `connect` or `bind`"),
        (MINIMAL.replace("connect", "bind").replace("5555", "5556"), "already bound"),
        (MINIMAL + "min_confidence = 80", "from 0 to 1"),
        (MINIMAL + "min_confidence = { boats = 0.5 }", "'boats' is not one of"),
        (MINIMAL + "max_age_s = nan", "inputs[0].max_age_s"),
        (MINIMAL + "roi = [0, 0, 10]", "left, top, width, height"),
        (MINIMAL + 'roi = [640, 0, 9, 9]\nmask = "mask.png"', "lies outside"),
        (MINIMAL + 'socket = "pull"\noverload = "block"', 'output.socket = "push"'),
        (MINIMAL.replace("tcp:", "ipc:") + 'overload = "block"', "slowed ipc sender"),
        (MINIMAL + 'socket = "pull"\ntopics = "a"', "has topics"),
        (MINIMAL + 'format = "image"\nsources = ["a"]', "the only source"),
        (MINIMAL + 'curve = { secret_key = "vehicles.npz" }', "not a key file"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(text)


def test_what_needs_a_restart(load):
    old = load(MINIMAL)
    assert (
        needing_restart(old, load(MINIMAL + 'roi = [0, 0, 9, 9]\n[output]\nformat = "json"')) == []
    )
    curve = 'curve = { secret_key = "keys/daemon.key_secret", allowed_keys = "keys/viewer.key" }'
    new = load(f'{MINIMAL}[output]\nsocket = "push"\n{curve}')
    assert needing_restart(old, new) == ["output.socket", "output.curve.secret_key"]
