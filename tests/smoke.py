"""Imports every module and runs the main commands. `make lowest` runs it on old dependencies."""

import pkgutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2

import streamdet
from streamdet.simulator import Simulator

BANK = Path(__file__).parent / "fixtures" / "shapes.npz"


def run(*arguments):
    command = [sys.executable, "-m", "streamdet", *map(str, arguments)]
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, timeout=600
    ).stdout


def main():
    for module in pkgutil.walk_packages(streamdet.__path__, "streamdet."):
        if module.name not in ("streamdet.__main__", "streamdet.workers.ray.actor"):
            import_module(module.name)
    assert "detect" in run("--help")
    assert "--bank" in run("run", "--help")
    with TemporaryDirectory() as folder:
        for suffix in ("png", "jpg", "tif"):
            cv2.imwrite(f"{folder}/frame.{suffix}", Simulator().frame(0))
        assert len(run("detect", BANK, folder).splitlines()) == 3
    assert "recall" in run("demo", "--seconds", 1)
    print("the smoke test passed")


if __name__ == "__main__":
    main()
