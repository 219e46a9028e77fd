from http.client import HTTPConnection

import pytest

from streamdet.daemon.live.access import load_token

PATHS = ("/", "/live/page.js", "/live/state", "/live/frame")


def ask(daemon, path, **headers):
    connection = HTTPConnection(daemon.config["http"]["listen"], timeout=60)
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as response:
        return response


def statuses(daemon, query="", **headers):
    return {ask(daemon, path + query, **headers).status for path in PATHS}


def test_loopback_is_not_enough_and_the_logged_link_leaves_a_cookie(start_daemon):
    daemon = start_daemon()
    token = daemon.page_url.removeprefix(f"{daemon.url}/?token=")
    for query in ("", "?token=", f"?token={token[:-1]}", "?token=%C3%A9"):
        assert statuses(daemon, query) == {403}
    assert {ask(daemon, path).status for path in ("/metrics", "/healthz", "/readyz")} == {200}

    cookie, *attributes = ask(daemon, f"/?token={token}").headers["Set-Cookie"].split("; ")
    assert "HttpOnly" in attributes
    assert statuses(daemon, Cookie=f'odd={{"a": é}}; {cookie}', Host="proxy.example") == {200, 204}
    assert statuses(daemon, Cookie=cookie[:-1]) == {403}


@pytest.mark.parametrize(("audience", "wanted"), [("network", {200, 204}), ("off", {404})])
def test_the_config_can_open_the_page_or_turn_it_off(start_daemon, audience, wanted):
    daemon = start_daemon(http={"live_page": audience})
    assert statuses(daemon) == wanted
    assert ask(daemon, "/metrics").status == 200


def test_the_token_lasts_in_a_file_that_only_its_owner_reads(tmp_path):
    path = tmp_path / "new" / "token"
    assert load_token(path) == load_token(path) != load_token(tmp_path / "other")
    assert path.stat().st_mode & 0o777 == 0o600
    assert list(path.parent.iterdir()) == [path]


def test_a_token_that_is_exposed_empty_or_cannot_be_kept_is_not_used(tmp_path, caplog):
    exposed, empty = tmp_path / "exposed", tmp_path / "empty"
    known = load_token(exposed)
    exposed.chmod(0o644)
    empty.touch(0o600)
    tokens = {load_token(path) for path in (exposed, empty, empty / "token")}
    assert len(tokens - {known, ""}) == 3
    assert caplog.text.count("only until a restart") == 3
