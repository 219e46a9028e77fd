import re
import signal
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from tests.offline.commands import DEADLINE_S, started

pytestmark = pytest.mark.slow


def test_the_demo_finds_its_targets_and_ends_cleanly_on_ctrl_c():
    with started("demo", "--seconds", 0) as process:
        url = re.fullmatch(r"Live page: (\S+/\?token=\w+)\n", process.stdout.readline())[1]
        with build_opener(ProxyHandler({})).open(url, timeout=DEADLINE_S) as reply:
            assert reply.status == 200
        live = [process.stdout.readline() for _ in range(4)]
        children = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGINT)
        assert process.wait(DEADLINE_S) == 0
        summary = process.stdout.read()
    assert children and not any(child.is_running() for child in children)
    assert re.search(r"tank #\d", live[-1])
    assert float(re.search(r"recall +([\d.]+)%", summary)[1]) >= 95
    assert float(re.search(r"false alarms +([\d.]+)", summary)[1]) <= 0.15
    assert re.search(r"latency +median [\d.]+ ms", summary)
