from contextlib import ExitStack
from itertools import count

import pytest

from tests.daemon.harness import RunningDaemon


@pytest.fixture
def start_daemon(tmp_path, bank_path):
    """Starts the real program, with RunningDaemon's arguments, and ends it after the test."""
    numbers = count()
    with ExitStack() as stack:

        def start(*args, **options):
            folder = tmp_path / f"daemon-{next(numbers)}"
            return stack.enter_context(RunningDaemon(folder, bank_path, *args, **options))

        yield start
