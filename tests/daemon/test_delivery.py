"""Every frame that the daemon reads is delivered, or reported as lost."""

import random
import re
import sys
import threading
import time
from contextlib import closing

import imagezmq
import pytest
import zmq

from streamdet.client import ResultSubscriber
from streamdet.daemon.gatekeeper import Gatekeeper
from streamdet.daemon.links import LinkSpec
from streamdet.daemon.output import OutputLink
from streamdet.wire.results import decode_result
from tests.daemon.cable import Cable
from tests.daemon.harness import DEADLINE_S, ROOT, free_address, free_port, receive, wait_until
from tests.scenes import scene

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="asks Linux about connections")

FRAME = scene([("alpha", 8, 6)], shape=(40, 56))
LOSSLESS = [{"socket": "pull", "overload": "block"}]
PADDING = bytes(2000)  # echoed in each result, so that few of them fill a buffer


def consumer_with_small_buffers(daemon):
    before, consumer = daemon.metric("output_peers"), daemon.socket(zmq.PULL)
    consumer.rcvhwm, consumer.rcvbuf = 1, 2**15
    consumer.connect(daemon.config["output"]["bind"])
    daemon.wait_metric("output_peers", before + 1)
    return consumer


def take(consumer, count=10**9, quiet_s=1.0):
    seqs = []
    while len(seqs) < count and consumer.poll(1000 * quiet_s):
        seqs.append(decode_result(consumer.recv_multipart())["seq"])
    return seqs


def test_results_for_an_absent_consumer_are_reported_as_lost(start_daemon):
    daemon = start_daemon(LOSSLESS, output={"socket": "push", "connect": free_address()}, drain_s=1)
    frames = daemon.publisher()
    for _ in range(20):
        frames.send(FRAME)
    daemon.wait_metric("frames_received_total", 20)
    assert daemon.stop() == 3
    assert "undelivered: 20 frames" in daemon.log
    assert daemon.log_records()[-1]["processed"] == 0


@pytest.mark.parametrize("seed", range(4))
def test_random_stalls_and_a_sigterm_lose_nothing_unreported(start_daemon, seed):
    rng, keeps_up = random.Random(seed), seed == 0
    drain_s = DEADLINE_S if keeps_up else rng.uniform(0.2, 1)
    daemon = start_daemon(LOSSLESS, output={"socket": "push"}, drain_s=drain_s)
    consumers = [consumer_with_small_buffers(daemon) for _ in range(1 + seed // 3)]
    frames, got = daemon.publisher(), []
    for _ in range(900):
        frames.send(FRAME, meta=PADDING)
    for _ in range(rng.randrange(2, 6)):
        got += take(rng.choice(consumers), rng.randrange(60))
        time.sleep(rng.uniform(0, 0.3))
    daemon.process.terminate()
    while daemon.process.poll() is None:
        got += take(rng.choice(consumers), 900 if keeps_up else rng.randrange(10), 0.05)
        time.sleep(rng.uniform(0, 0.2))
    for consumer in consumers:
        got += take(consumer)

    last = daemon.log_records()[-1]
    assert last["received"] == last["processed"] + last["dropped"]
    assert last["processed"] - last["unconfirmed"] <= len(set(got)) == len(got) <= last["processed"]
    if len(consumers) == 1:
        assert got == list(range(last["processed"]))
    assert (daemon.process.returncode, len(got) == 900) == ((0, True) if keeps_up else (3, False))


def test_a_cut_consumer_is_let_go_and_a_paused_one_is_not(start_daemon):
    daemon = start_daemon(LOSSLESS, output={"socket": "push", "keepalive_s": 1})
    paused, port = consumer_with_small_buffers(daemon), free_port()
    with (
        closing(Cable(port, int(daemon.config["output"]["bind"].rpartition(":")[2]))) as cable,
        ResultSubscriber(f"tcp://127.0.0.1:{port}", socket="pull"),
    ):
        daemon.wait_metric("output_peers", 2)
        cable.cut(for_good=True)
        frames = daemon.publisher()
        for _ in range(400):
            frames.send(FRAME, meta=PADDING)
        daemon.wait_for(lambda: daemon.metric("results_lost_total"), "the cut to be noticed")
        time.sleep(1.5)  # the other has now been paused for longer than that took
        assert daemon.metric("output_peers") == 1
    got = []
    wait_until(lambda: got.extend(take(paused, quiet_s=0.2)) or 399 in got)
    assert 0 < 400 - len(got) <= daemon.metric("results_lost_total", reason="link_lost") < 200


@pytest.mark.slow
def test_results_that_flow_while_a_link_is_given_up_are_counted():
    gate, far, near = Gatekeeper(), free_port(), free_port()
    spec = LinkSpec("output", "push", f"tcp://127.0.0.1:{far}", True, None, 1, 4096)
    with (
        closing(gate.socket),
        closing(OutputLink(spec, frozenset(), gate)) as link,
        closing(Cable(near, far)) as cable,
        ResultSubscriber(f"tcp://127.0.0.1:{near}", socket="pull"),
        zmq.Context() as context,
        context.socket(zmq.PULL) as healthy,
    ):
        healthy.connect(spec.address)
        wait_until(lambda: link.tend() or link.peers == 2)
        cable.cut(for_good=True)
        missing = 0
        while link.peers == 2:
            link.tend()
            missing += sum(link.send([bytes(100)]) for _ in range(4))
            while healthy.poll(200):
                missing -= bool(healthy.recv())
        assert 0 < missing <= link.lost["link_lost"]


def test_restarts_leave_no_stock_imagezmq_sender_waiting(start_daemon):
    inputs = [{"format": "imagezmq", "socket": "router", "bind": free_address()}]
    answers, done = [0] * 8, threading.Event()

    def send(index):
        with imagezmq.ImageSender(connect_to=inputs[0]["bind"]) as sender:
            sender.zmq_socket.rcvtimeo, sender.zmq_socket.linger = 1000 * DEADLINE_S, 0
            while not done.is_set():
                sender.send_image(f"pi {index}", FRAME)
                answers[index] += 1
                time.sleep(0.005 * index)

    senders = [threading.Thread(target=send, args=(index,), daemon=True) for index in range(8)]
    for sender in senders:
        sender.start()
    received = 0
    for restarts_left in (3, 2, 1, 0):
        daemon = start_daemon([inputs[0] | {"max_age_s": None}])
        daemon.wait_for(
            lambda d=daemon: all(
                d.metric("frames_processed_total", source=f"pi {i}") for i in range(8)
            )
        )
        if not restarts_left:
            done.set()
            for sender in senders:
                sender.join()
        assert daemon.stop() == 0
        received += daemon.log_records()[-1]["received"]
    assert received == sum(answers)


def test_the_last_line_counts_forgotten_sources_and_removed_inputs(start_daemon):
    daemon = start_daemon([{"name": "old"}, {"name": "kept"}], limits={"max_sources": 2})
    frames, results = daemon.publisher("old"), daemon.subscriber()
    for number in range(5):
        frames.send(FRAME, source=f"{number}.jpg")
        receive(results, 1)
        daemon.wait_for(lambda: daemon.metric("frames_in_flight") == 0)
    assert daemon.metric("input_frames_total", state="processed") == 5
    del daemon.config["inputs"][0]
    assert daemon.reload()
    assert daemon.stop() == 0
    assert daemon.log_records()[-1]["message"].endswith("5 received, 5 processed, 0 dropped")


def test_the_guides_timeout_frees_a_sender_whose_request_was_lost():
    code = re.search(r"```python\n(sender\..*?)```", (ROOT / "docs/guide.md").read_text(), re.S)[1]
    with zmq.Context() as context, context.socket(zmq.ROUTER) as hub:
        hub.linger, hub.rcvtimeo = 0, 1000 * DEADLINE_S
        hub.bind(address := free_address())
        with imagezmq.ImageSender(connect_to=address) as sender:
            exec(code.replace("5000", "50"), {"sender": sender})
            for name in ("lost", "next"):
                with pytest.raises(zmq.Again):
                    sender.send_image(name, FRAME)
                assert name.encode() in hub.recv_multipart()[2]
