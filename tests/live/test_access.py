from email.message import Message
from http.client import HTTPConnection

import pytest

from streamdet.daemon.http import Request
from streamdet.daemon.live.access import refusal

PATHS = ("/", "/live/page.js", "/live/state", "/live/frame")


def why(client, **headers):
    message = Message()
    for name, value in headers.items():
        message[name.replace("_", "-")] = value
    return refusal(Request("/", {}, message, client))


@pytest.mark.parametrize("client", ["127.0.0.1", "::1", "::ffff:127.0.0.1"])
@pytest.mark.parametrize("host", ["127.0.0.1:9464", "LocalHost:80", "[::1]:9464", "0.0.0.0:9464"])
def test_a_local_user_is_let_in(client, host):
    assert why(client, Host=host) is None


@pytest.mark.parametrize("client", ["192.0.2.7", "::ffff:192.0.2.7", "2001:db8::1"])
def test_another_machine_is_refused_whatever_it_claims(client):
    assert "another machine" in why(client, Host="localhost")


@pytest.mark.parametrize("host", ["a.example", "localhost.example", "127.0.0.1.example", "[", ""])
def test_a_name_that_could_be_rebound_is_refused(host):
    assert "localhost" in why("127.0.0.1", Host=host)


def test_a_local_proxy_does_not_make_its_clients_local():
    assert "proxy" in why("127.0.0.1", Host="localhost", X_Forwarded_For="192.0.2.7")


@pytest.mark.parametrize(
    ("http", "statuses"),
    [({}, {403}), ({"live_page": "network"}, {200, 204}), ({"live_page": "off"}, {404})],
)
def test_the_config_decides_for_the_page_and_never_for_metrics(start_daemon, http, statuses):
    daemon = start_daemon(http=http)

    def status(path):
        connection = HTTPConnection(daemon.config["http"]["listen"], timeout=60)
        connection.request("GET", path, headers={"Host": "camera.example"})
        with connection.getresponse() as response:
            return response.status

    assert set(map(status, PATHS)) == statuses
    assert status("/metrics") == 200
