"""Host names, and many addresses. Look-ups are answered here, so none leaves the machine."""

import resource
import socket
import threading
from contextlib import ExitStack

import pytest

from streamdet import InputError
from streamdet.client import FramePublisher, MessageSubscriber
from streamdet.config.loading import parse_config
from streamdet.daemon.gatekeeper import Gatekeeper
from streamdet.daemon.links import Link, LinkSpec
from tests.daemon.harness import DEADLINE_S, receive, wait_until
from tests.scenes import scene


@pytest.fixture
def hosts(monkeypatch):
    """Each name's IP addresses, or an event that its look-up waits for."""
    table = {}

    def look_up(host, *_, **__):
        if isinstance(answer := table.get(host), threading.Event):
            answer.wait(DEADLINE_S)
        if not isinstance(answer, list):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(None, None, None, "", (ip, 0)) for ip in answer]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return table


@pytest.fixture
def connect():
    gate = Gatekeeper()
    with ExitStack() as stack:
        stack.callback(gate.context.destroy, 0)

        def link(host, frames):
            address = f"tcp://{host}:{frames.address.rpartition(':')[2]}"
            spec = LinkSpec("input", "sub", address, False, None, 5, 2**20, ("",))
            stack.callback((made := Link(spec, frozenset(), gate)).close)
            return made

        yield link


def wait_connected(frames, *links):
    wait_until(lambda: [link.tend() for link in links] and frames.wait_for_peer(0))


def test_a_slow_name_holds_no_other_link_up(hosts, connect):
    hosts |= {"slow.invalid": threading.Event(), "quick.invalid": ["127.0.0.1"]}
    with FramePublisher("tcp://127.0.0.1:*") as frames:
        slow, quick = connect("slow.invalid", frames), connect("quick.invalid", frames)
        wait_connected(frames, slow, quick)
        frames.send_parts([b"hello"])
        assert wait_until(quick.receive) == [b"hello"]
    hosts["slow.invalid"].set()


def test_an_unknown_name_is_logged_and_followed_to_wherever_it_comes_up(hosts, connect, caplog):
    with FramePublisher("tcp://127.0.0.2:*") as frames:
        link = connect("camera.invalid", frames)
        wait_until(lambda: link.tend() or "camera.invalid" in caplog.text)
        assert "cannot look the host up" in caplog.text
        hosts["camera.invalid"] = ["127.0.0.1", "127.0.0.2"]  # nothing listens at the first
        wait_connected(frames, link)


def test_a_name_with_only_an_ipv6_address(hosts, connect):
    hosts["six.invalid"] = ["::1"]
    try:
        frames = FramePublisher("tcp://[::1]:*")
    except InputError:
        pytest.skip("this machine has no IPv6")
    with frames:
        wait_connected(frames, connect("six.invalid", frames))


def test_a_client_still_reaches_localhost_over_ipv4():
    with (
        FramePublisher("tcp://127.0.0.1:*") as frames,
        MessageSubscriber(frames.address.replace("127.0.0.1", "localhost")),
    ):
        assert frames.wait_for_peer(DEADLINE_S)


def test_hundreds_of_addresses_work_under_the_usual_limit_on_open_files(start_daemon):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
    try:
        addresses = [f"tcp://127.0.{1 + n // 200}.{1 + n % 200}:*" for n in range(400)]
        daemon = start_daemon([{"name": "many", "bind": addresses}, {"name": "last"}])
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    frames, results = daemon.publisher("last"), daemon.subscriber()
    frames.send(scene())
    assert receive(results, 1)[0]["input"] == "last"
    assert daemon.stop() == 0


def test_check_refuses_more_addresses_than_the_process_may_open(bank_path, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (1024, 1024))
    inputs = [{"name": "many", "connect": [f"tcp://127.0.0.1:{20000 + n}" for n in range(350)]}]
    with pytest.raises(InputError, match="need 1,528 open files, but the limit"):
        parse_config({"banks": {"shapes": {"path": str(bank_path)}}, "inputs": inputs})
