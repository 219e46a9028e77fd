from contextlib import ExitStack, closing
from importlib.util import find_spec

import pytest

from tests.daemon.harness import RunningDaemon
from tests.programs import program, unavailable
from tests.workers.harness import Cluster, own_network


@pytest.fixture(scope="module")
def network():
    program("ip")
    if not find_spec("ray"):
        unavailable("the `ray` extra is not installed")
    with ExitStack() as stack:
        try:
            stack.enter_context(own_network())
        except OSError as error:
            unavailable(f"cannot make a network namespace ({error}); try `unshare -rn pytest`")
        yield


@pytest.fixture(scope="module")
def head(network):
    with closing(Cluster()) as cluster:
        yield cluster


@pytest.fixture
def cluster(head):
    """Two nodes with one CPU each: the head, and the last of `nodes`."""
    if len(head.nodes) == 1 or not head.nodes[-1].running:
        head.add_node()
    return head


@pytest.fixture
def start_daemon(tmp_path, bank_path, cluster):
    """Starts the real program on the cluster, and waits for both workers."""
    with ExitStack() as stack:

        def start(inputs=({},), **options):
            options |= {"workers": None, "cluster": {"ray": cluster.address}, "env": cluster.env}
            daemon = stack.enter_context(RunningDaemon(tmp_path, bank_path, inputs, **options))
            daemon.wait_metric("workers", 2)
            return daemon

        yield start
