"""The docs against the code."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import scenes

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"


@pytest.mark.slow
def test_every_option_of_train_is_documented():
    command = [sys.executable, "-m", "streamdet", "train", "--help"]
    options = re.findall(
        r"^  (?:-o, )?(--[\w-]+)", subprocess.check_output(command, text=True), re.M
    )
    page = (ROOT / "docs/training.md").read_text("utf-8")
    assert len(options) > 10
    assert [option for option in options if option not in page] == ["--help"]


def test_the_readmes_python_example_runs(bank, tmp_path, monkeypatch, capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)
    monkeypatch.chdir(tmp_path)
    bank.save("vehicles.npz")
    exec(code, {"frame": scenes.scene([("beta", 40, 50)])})
    assert capsys.readouterr().out.startswith("beta 55.")
