"""What a test needs from the machine. Without it the test is skipped, but in CI it fails."""

import os
import shutil

import pytest


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def program(name):
    return shutil.which(name) or unavailable(f"{name} is not on the PATH")
