"""Each deployment file passes its own tool's check, and agrees with the daemon."""

import os
import re
import shlex
import shutil
import stat
import subprocess
import sys
import tomllib

import pytest
import yaml

from tests.daemon.harness import ROOT, RunningDaemon
from tests.deploy.files import DEPLOY, alerts, read_yaml, run

UNIT = (DEPLOY / "systemd/streamdet.service").read_text()
DOCKERFILE = (DEPLOY / "docker/Dockerfile").read_text()


def port(address):
    return int(address.rpartition(":")[2])


@pytest.mark.slow
def test_the_alert_rules_pass_their_tests():
    run("promtool", "check", "config", "--lint-fatal", DEPLOY / "prometheus/prometheus.yml")
    run("promtool", "test", "rules", DEPLOY / "prometheus/alerts_test.yml")


def test_every_alert_has_a_test_and_a_remedy():
    cases = read_yaml("prometheus/alerts_test.yml")["tests"]
    checks = [check for case in cases for check in case["alert_rule_test"]]
    assert {check["alertname"] for check in checks if "exp_alerts" in check} == set(alerts())
    manual = (ROOT / "docs/operations.md").read_text()
    assert re.findall(r"^### (\w+)$", manual, re.M) == list(alerts())


@pytest.mark.slow
def test_systemd_accepts_the_unit(tmp_path):
    (tmp_path / "streamdet").symlink_to(sys.executable)  # it must exist, and is not run
    unit = tmp_path / "streamdet.service"
    unit.write_text(UNIT.replace("/opt/streamdet/bin", str(tmp_path)))
    # A misspelt key is only a warning, so there must be no output.
    assert run("systemd-analyze", "verify", "--recursive-errors=no", unit) == ""
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


@pytest.mark.slow
def test_the_units_reload_checks_before_it_signals(bank_path, tmp_path):
    def reload():
        """Run the ExecReload lines as systemd does: in order, until one fails."""
        for line in re.findall(r"^ExecReload=(.*)", UNIT, re.M):
            line = line.replace("/opt/streamdet/bin/", f"{shlex.quote(sys.executable)} -m ")
            line = line.replace("/etc/streamdet", shlex.quote(str(tmp_path)))
            env = os.environ | {"MAINPID": str(daemon.process.pid)}
            if status := subprocess.run(line, shell=True, env=env).returncode:
                return status
        return 0

    with RunningDaemon(tmp_path, bank_path) as daemon:
        good = daemon.config_path.read_text()
        daemon.config_path.write_text(f"{good}wokers = 3\n")
        assert reload() == 2
        daemon.config_path.write_text(good)
        assert reload() == 0
        daemon.wait_metric("config_reloads_total", 1, result="success")
        assert daemon.metric("config_reloads_total", result="failure") == 0


@pytest.mark.slow
def test_the_compose_file_fits_its_config_and_stays_on_loopback(bank_path, tmp_path):
    config_path = shutil.copy(DEPLOY / "docker/config/streamdet.toml", tmp_path)
    shutil.copy(bank_path, tmp_path / "bank.npz")
    run("streamdet", "check", config_path)

    config = tomllib.loads((tmp_path / "streamdet.toml").read_text())
    services = read_yaml("docker/compose.yaml")["services"]
    addresses = config["inputs"][0]["bind"], config["output"]["bind"], config["http"]["listen"]
    assert list(map(port, services["streamdet"]["ports"])) == list(map(port, addresses))
    (job,) = read_yaml("prometheus/prometheus.yml")["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"streamdet:{port(addresses[2])}"]}]
    for service in services.values():
        assert all(entry.startswith("127.0.0.1:") for entry in service["ports"])
        folders = [entry.split(":")[0] for entry in service["volumes"] if entry.startswith(".")]
        assert all((DEPLOY / "docker" / folder).is_dir() for folder in folders)


@pytest.mark.slow
def test_kustomize_builds_one_valid_shard_for_each_replica(bank_path, tmp_path):
    built = yaml.safe_load_all(run("kustomize", "build", DEPLOY / "kubernetes"))
    objects = {entry["kind"]: entry for entry in built}
    spec, shards = objects["StatefulSet"]["spec"], objects["ConfigMap"]["data"]
    pod, labels = spec["template"]["spec"], spec["template"]["metadata"]["labels"]
    (container,) = pod["containers"]
    ports = {entry["name"]: entry["containerPort"] for entry in container["ports"]}

    name = container["args"][1].removeprefix("/etc/streamdet/")
    assert set(shards) == {name.replace("$(SHARD)", str(n)) for n in range(spec["replicas"])}
    assert pod["volumes"][0]["configMap"]["name"] == objects["ConfigMap"]["metadata"]["name"]
    shutil.copy(bank_path, tmp_path / "bank.npz")
    sources = []
    for name, text in shards.items():
        (tmp_path / name).write_text(text.replace("/var/lib/streamdet/", ""))
        run("streamdet", "check", tmp_path / name)
        config = tomllib.loads(text)
        assert port(config["http"]["listen"]) == ports["http"]
        assert port(config["output"]["bind"]) == ports["results"]
        sources += [source for entry in config["inputs"] for source in entry["sources"]]
    assert len(set(sources)) == len(sources) > 1

    monitor = objects["PodMonitor"]["spec"]
    assert monitor["selector"]["matchLabels"] == objects["Service"]["spec"]["selector"] == labels
    assert labels[monitor["jobLabel"]] == "streamdet"
    assert f"\nUSER {pod['securityContext']['runAsUser']}:" in DOCKERFILE
    cache = re.search(r"NUMBA_CACHE_DIR=(\S+)/numba", DOCKERFILE)[1]
    assert {"name": "cache", "mountPath": cache} in container["volumeMounts"]


def test_peers_in_the_group_can_bind_beside_the_daemon_and_outlast_it():
    settings = dict(re.findall(r"^(\w+)=(.*)$", UNIT, re.M))
    wanted = stat.S_ISGID | stat.S_IRWXG
    assert int(settings["RuntimeDirectoryMode"], 8) & (wanted | stat.S_IRWXO) == wanted
    assert settings["RuntimeDirectoryPreserve"] == "yes"
