"""The shipped deployment files, and running the programs that check them."""

import subprocess
import sys

import yaml

from tests.daemon.harness import DEADLINE_S, ROOT
from tests.programs import program

DEPLOY = ROOT / "deploy"


def read_yaml(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def alerts():
    """Each alert's query, by its name."""
    groups = read_yaml("prometheus/alerts.yml")["groups"]
    return {rule["alert"]: rule["expr"] for group in groups for rule in group["rules"]}


def run(name, *arguments, **options):
    """What a program prints, on both streams. It must succeed."""
    command = [sys.executable, "-m", name] if name == "streamdet" else [program(name)]
    done = subprocess.run(
        [*command, *arguments], capture_output=True, text=True, timeout=DEADLINE_S, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr
