import subprocess
import sys
from contextlib import suppress

import pytest
import zmq

from streamdet import InputError
from streamdet.cli.keygen import keygen
from streamdet.client import Keys
from streamdet.transport import read_key
from streamdet.wire.native import encode_frame
from tests.daemon.harness import free_address, receive
from tests.scenes import scene

FRAME = scene([("alpha", 20, 30)])


@pytest.fixture
def keys(tmp_path):
    for name in ("daemon", "camera", "viewer", "stranger"):
        keygen(tmp_path / "keys" / name)
    return tmp_path / "keys"


def try_to_send(frames):
    frames._socket.sndtimeo = 0  # a PUSH socket that was turned away would wait for ever
    with suppress(zmq.Again):
        frames.send(FRAME)


def test_keygen_keeps_the_secret_private_and_overwrites_nothing(tmp_path):
    command = [sys.executable, "-m", "streamdet", "keygen", tmp_path / "gate.v2"]
    subprocess.run(command, check=True, capture_output=True)
    public, secret = tmp_path / "gate.v2.key", tmp_path / "gate.v2.key_secret"
    assert secret.stat().st_mode & 0o077 == 0
    assert zmq.curve_public(read_key(secret, secret=True)) == read_key(public)
    with pytest.raises(InputError, match="holds no secret key"):
        read_key(public, secret=True)
    before = secret.read_bytes()
    assert subprocess.run(command, capture_output=True).returncode == 2
    assert secret.read_bytes() == before


def test_only_allowed_keys_send_and_receive(start_daemon, keys):
    def server(*names):
        allowed = [keys / f"{name}.key" for name in names]
        return {"secret_key": keys / "daemon.key_secret", "allowed_keys": allowed}

    def client(name):
        return Keys.load(keys / f"{name}.key_secret", keys / "daemon.key")

    daemon = start_daemon(
        [{"socket": "pull", "bind": free_address(), "curve": server("camera")}],
        output={"curve": server("viewer")},
    )
    # No key, a key that is on no list, and a key that is on the other socket's list.
    spies, forgers = [], []
    for sender, reader in ((None, None), ("stranger", "stranger"), ("viewer", "camera")):
        spies.append(daemon.subscriber(wait=False, keys=reader and client(reader)))
        forgers.append(
            daemon.publisher(wait=False, keys=sender and client(sender), source="forged")
        )
        try_to_send(forgers[-1])
    for side in ("input", "output"):
        daemon.wait_for(lambda side=side: daemon.metric(f"{side}_handshake_failures_total") >= 3)
    frames, results = (
        daemon.publisher(keys=client("camera")),
        daemon.subscriber(keys=client("viewer")),
    )
    frames.send(FRAME)

    assert receive(results, 1)[0]["source"] == "camera"
    assert [spy.receive(0.1) for spy in spies] == [None] * 3
    assert not any(forger.wait_for_peer(0) for forger in forgers)
    assert daemon.accounts(1) == (1, {})
    assert "key is not allowed" in daemon.log
    for outsider in (*spies, *forgers):
        outsider.close(0)

    # A reload hands the keys to the stranger, and throws out those who are connected.
    daemon.input()["curve"] = daemon.config["output"]["curve"] = server("stranger")
    assert daemon.reload()
    newcomer = daemon.subscriber(keys=client("stranger"))
    daemon.publisher(keys=client("stranger"), source="new").send(FRAME)
    assert receive(newcomer, 1)[0]["source"] == "new"
    try_to_send(frames)
    assert results.receive(0.3) is None
    assert daemon.accounts(2) == (2, {})


def test_the_daemon_as_a_client_of_a_curve_camera(start_daemon, keys):
    curve = {"secret_key": keys / "daemon.key_secret", "server_key": keys / "camera.key"}
    daemon = start_daemon([{"socket": "pull", "curve": curve}])
    results = daemon.subscriber()
    for name in ("stranger", "camera"):
        camera = daemon.socket(zmq.PUSH)
        camera.curve_server = True
        camera.curve_secretkey = read_key(keys / f"{name}.key_secret", secret=True)
        daemon.wait_for(lambda camera=camera: bound(camera, daemon.address()))
        if name == "stranger":
            daemon.wait_for(lambda: daemon.metric("input_handshake_failures_total"))
            camera.close(0)
    camera.send_multipart(encode_frame(FRAME, "camera", 0))
    assert receive(results, 1)[0]["detections"]


def bound(socket, address):
    try:
        return socket.bind(address)
    except zmq.ZMQError:  # ZeroMQ frees an address a little after its socket is closed
        return None
