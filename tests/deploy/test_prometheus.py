"""A real Prometheus scrapes real daemons, and is asked every query that we ship."""

import json
import re
import subprocess
from contextlib import ExitStack, suppress
from itertools import count
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml
import zmq

from tests.daemon.harness import RunningDaemon, free_address, free_port, receive, wait_until
from tests.deploy.files import DEPLOY, alerts, read_yaml, run
from tests.programs import program
from tests.scenes import scene

VARIABLES = {"$instance": ".*", "$input": ".*", "$__rate_interval": "1m"}
_seeds = count()


def fresh():
    return scene([("alpha", 20, 30)], seed=next(_seeds))


class Prometheus:
    """Runs the shipped config, but scrapes `target` on loopback, and far more often."""

    def __init__(self, folder):
        self.target, self._listen = (f"127.0.0.1:{free_port()}" for _ in range(2))
        config = read_yaml("prometheus/prometheus.yml")
        config["global"]["scrape_interval"] = "250ms"
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        config["scrape_configs"][0]["static_configs"] = [{"targets": [self.target]}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        command = [program("prometheus"), f"--config.file={folder}/prometheus.yml"]
        command += [f"--storage.tsdb.path={folder}/data", f"--web.listen-address={self._listen}"]
        self.process = subprocess.Popen([*command, "--log.level=warn"])

    def ask(self, query):
        """The series that a query returns now, but for those that are not a number."""
        url = f"http://{self._listen}/api/v1/query?{urlencode({'query': query})}"
        with suppress(OSError):  # it is starting
            try:
                with build_opener(ProxyHandler({})).open(url, timeout=30) as response:
                    series = json.load(response)["data"]["result"]
                return [entry for entry in series if entry["value"][1] != "NaN"]
            except HTTPError as error:
                assert error.code == 503, f"{query}: {error.read()}"
        return []

    def wait(self, query):
        return wait_until(lambda: self.ask(query), query, 60)

    def met(self):
        """The alerts whose condition holds now."""
        return {name.removeprefix("Streamdet") for name, q in alerts().items() if self.ask(q)}


@pytest.fixture
def prometheus(tmp_path):
    server = Prometheus(tmp_path)
    yield server
    server.process.kill()
    server.process.wait()


@pytest.fixture
def start_daemon(prometheus, tmp_path, bank_path):
    with ExitStack() as stack:

        def start(inputs, **options):
            options |= {"module": "tests.daemon.faulty", "http": {"listen": prometheus.target}}
            return stack.enter_context(RunningDaemon(tmp_path, bank_path, inputs, **options))

        yield start


def check_the_dashboard(prometheus):
    dashboard = json.loads((DEPLOY / "grafana/dashboards/streamdet.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    assert len(queries) > len(dashboard["panels"]) > 10
    for variable in dashboard["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        queries.append(f"count by ({label}) ({series})")
    for query in queries:
        prometheus.wait(re.sub(r"\$\w+", lambda found: VARIABLES[found[0]], query))


def test_every_query_has_data_and_each_alert_answers_its_own_fault(
    prometheus, start_daemon, tmp_path
):
    seen = set()

    def expect(*names):
        assert not seen & set(names)
        for name in names:
            prometheus.wait(alerts()[f"Streamdet{name}"])
        seen.update(names)

    # A healthy daemon fills the dashboard and meets no alert's condition.
    sources = ["good", "capped", "hung"]
    inputs = [{"bind": free_address(), "sources": sources}]
    daemon = start_daemon(inputs, workers=1, stuck_after_s=600)
    frames, results = daemon.publisher(source="good"), daemon.subscriber()
    prometheus.wait("streamdet_ready == 1 and streamdet_output_peers == 1")
    expect("CameraSilent")  # dead from the start
    for source in sources:
        frames.send(fresh(), source=source)
    receive(results, 3)
    prometheus.wait("sum(streamdet_frames_processed_total) == 3")
    check_the_dashboard(prometheus)
    assert prometheus.met() <= {"ResultsLate"}  # which a busy machine can bring about
    assert run("promtool", "check", "metrics", input=daemon.get("/metrics")[1]) == ""

    still = fresh()
    for _ in range(40):
        frames.send(still * 0, source="capped")
        frames.send(still, source="hung")
    expect("CameraBlack", "CameraFrozen")
    frames.send(fresh(), seq=50, meta={"raise": True})
    frames.send_parts([b"junk"])
    daemon.socket(zmq.REQ).connect(daemon.address())
    expect("FramesMissing", "FramesFailed", "BadFrames", "PeersRefused")

    daemon.input()["max_age_s"], daemon.config["stuck_after_s"] = 0.2, 0.5
    assert daemon.reload()
    for _ in range(10):
        frames.send(fresh(), meta={"wait_for": str(tmp_path / "go")})
    expect("Stuck", "Overloaded")
    (tmp_path / "go").touch()
    expect("ResultsLate")
    assert not daemon.reload("nonsense")
    results.close()
    expect("ReloadFailed", "NoConsumer")
    stalled = daemon.socket(zmq.SUB)
    stalled.rcvhwm, stalled.rcvbuf = 1, 4096
    stalled.subscribe("")
    stalled.connect(daemon.config["output"]["bind"])
    daemon.wait_for(
        lambda: (
            [frames.send(still[:8, :8], meta=bytes(20_000)) for _ in range(50)]
            and daemon.metric("results_lost_total")
        )
    )
    expect("ResultsLost")
    daemon.close()
    expect("Down")

    # Three starts that hang, the last of which goes on to a `push` output that nobody reads.
    for restarts in 1, 2, 3:
        daemon.close()
        env = {"PLAN_AFTER": str(tmp_path / "plan")}
        daemon = start_daemon([{"name": "other"}], output={"socket": "push"}, env=env, wait=False)
        prometheus.wait(f"changes(streamdet_process_start_time_seconds[1h]) == {restarts}")
    expect("Restarting", "NotReady")
    (tmp_path / "plan").touch()
    daemon.wait_ready()
    daemon.publisher().send(fresh())
    # The first daemon's frames are still inside this alert's window of a minute.
    prometheus.wait(alerts()["StreamdetOutputBlocked"].replace("[1m]", "[2s]"))
    # alerts_test.yml has the two that need Kubernetes' labels and a full disk.
    seen |= {"OutputBlocked", "ShardMissing", "EvidenceLost"}
    assert {f"Streamdet{name}" for name in seen} == set(alerts())
