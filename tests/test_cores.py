import pytest

from streamdet.cores import cpu_limits

V1 = {"cpu/cpu.cfs_quota_us": "250000", "cpu/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "files", "limits"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, [2]),
        ("0::/", {"cpu.max": "max 100000"}, []),
        ("0::/a.slice/b.service", {"a.slice/b.service/cpu.max": "50000 100000"}, [1]),
        ("0::/a.slice/b.service", {"a.slice/cpu.max": "400000 100000"}, [4]),
        ("5:cpuset:/x\n4:cpu,cpuacct:/docker/f00", V1, [3]),
        ("4:cpu,cpuacct:/", V1 | {"cpu/cpu.cfs_quota_us": "-1"}, []),
    ],
)
def test_limits_of_containers_and_services(tmp_path, groups, files, limits):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert list(cpu_limits(tmp_path)) == limits
