"""Starting another process of this very program."""

import os
import subprocess
import sys
from typing import Any


def spawn(module: str, *arguments: object, **options: Any) -> subprocess.Popen:
    """Run a module, silently, from where this process imports. `options` are those of Popen."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        **options,
    )
