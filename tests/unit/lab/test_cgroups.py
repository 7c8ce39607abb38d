"""The lab's limits and refusals, on invented hierarchies of plain files."""

import pytest

from tests.lab import LabError, cgroups, device_policy
from tests.lab.layout import NAME
from tests.lab.trees import write_tree

PLENTY = "MemTotal: 33000000 kB\nMemAvailable:   30000000 kB\n"
V2 = {"cgroup.controllers": "", "cgroup.subtree_control": "cpu memory pids\n", f"{NAME}/cgroup.kill": ""}
HYBRID = {f"unified/{name}": "" for name in V2} | {"memory/tasks": "", "pids/tasks": ""}


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "HIERARCHIES", tmp_path)
    monkeypatch.setattr(cgroups, "MEMINFO", tmp_path / "meminfo")
    return lambda files, without=None: write_tree(
        {name: text for name, text in {"meminfo": PLENTY, **files}.items() if name != without}, tmp_path
    )


@pytest.mark.parametrize(
    ("files", "memory", "pids"),
    [
        (V2, f"{NAME}/memory.max", f"{NAME}/pids.max"),
        (HYBRID, f"memory/{NAME}/memory.limit_in_bytes", f"pids/{NAME}/pids.max"),
    ],
)
def test_the_limits_go_where_the_controllers_are(host, tmp_path, monkeypatch, files, memory, pids):
    host(files)
    monkeypatch.setattr(device_policy, "attach", lambda __: None)
    cgroups.create()
    assert [int((tmp_path / name).read_text()) for name in (memory, pids)] == [cgroups.MEMORY, cgroups.TASKS]


@pytest.mark.parametrize(
    ("files", "without", "reason"),
    [
        (V2, "cgroup.controllers", "needs cgroup v2"),
        (V2, f"{NAME}/cgroup.kill", "Linux 5.14"),
        (HYBRID, "memory/tasks", "the memory controller"),
        (V2 | {"cgroup.subtree_control": "memory\n"}, None, "the pids controller"),
        (V2 | {"meminfo": "MemAvailable:    2097152 kB\n"}, None, "only 2.0 GiB are free"),
        # A plain directory is no cgroup, so the kernel does refuse.
        (V2, None, "the filter that hides its disks"),
    ],
)
def test_a_host_that_cannot_contain_the_lab_is_refused_with_the_reason(host, files, without, reason):
    host(files, without)
    with pytest.raises(LabError, match=f"not starting.*{reason}"):
        cgroups.create()


def test_nothing_starts_outside_the_limits(host):
    host(V2)
    with pytest.raises(LabError, match="no lab is running"):
        cgroups.entrances("gpu1")


def test_a_process_that_the_reader_cannot_see_is_no_member(host):
    host(V2 | {f"{NAME}/gpu1/cgroup.procs": "0\n41\n0\n"})
    assert cgroups.members() == [41]
