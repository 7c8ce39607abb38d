"""The driver pod's way to its packages: the probe's script under real apt, and what the plan makes of its end."""

import json
import os
import shutil
import subprocess
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.package_probe import CANNOT_TELL, SCRIPT, probe
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import DriverObject
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._swap.detour import package_detour

from tests.support.api_server import ApiServer, ended, node
from tests.support.handoff import ADOPTED
from tests.support.programs import leave_out
from tests.support.transition import SOURCE

HEADERS = "linux-headers-6.8.0-45-generic"
PROXY = {"env": [{"name": "https_proxy", "value": "http://me:hunter2@proxy.example:3128"}]}
INDEX = f"Package: {HEADERS}\nVersion: 1\nArchitecture: all\nFilename: ./h.deb\nSize: 1\nDescription: invented\n"


@pytest.mark.parametrize(
    ("in_image", "mounted", "passes"),
    [
        ("full", {}, True),
        ("bare", {}, False),
        ("absent", {}, False),
        ("bare", {"extra.list": "full"}, True),
        # A file of the same name takes the place of the image's.
        ("absent", {"system.list": "full"}, True),
        ("full", {"system.list": "bare"}, False),
    ],
)
def test_the_script_finds_the_headers_in_the_images_sources_and_the_mounted_ones(tmp_path, in_image, mounted, passes):
    if not shutil.which("apt-get"):
        leave_out("apt is not installed")
    sources = {"etc/sources.list.d/system.list": in_image, **{f"probe/sources/{k}": v for k, v in mounted.items()}}
    files = {
        **{path: f"deb [trusted=yes] file:{tmp_path}/{archive} ./\n" for path, archive in sources.items()},
        "full/Packages": INDEX,
        "bare/Packages": INDEX.replace(HEADERS, "other"),
        "status": "",
        "apt.conf": f'Dir::Etc "{tmp_path}/etc"; Dir::State::status "{tmp_path}/status"; APT::Sandbox::User "root";',
    }
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    env = {"PATH": os.environ["PATH"], "APT_CONFIG": f"{tmp_path}/apt.conf", "TMPDIR": str(tmp_path)}
    done = subprocess.run(["sh", "-c", SCRIPT, "probe", HEADERS, tmp_path / "probe"], env=env, check=False)
    assert done.returncode == (0 if passes else 100)


def test_an_image_without_apt_gives_no_verdict(tmp_path):
    done = subprocess.run(["/bin/sh", "-c", SCRIPT], env={"PATH": str(tmp_path)}, check=False)
    assert done.returncode == CANNOT_TELL


@pytest.fixture
def server(fleet, monkeypatch):
    invented = ApiServer(monkeypatch, node("node-a"))
    fleet.probe_packages = lambda questions, *rest: probe(invented.kubectl, json.loads(json.dumps(questions)), *rest)
    return invented


def live(server, kind, name, spec):
    server.objects.append({"kind": kind, "metadata": {"name": name}, "spec": spec})


def exits(server, code):
    server.start = lambda __: {"phase": "Failed", "containerStatuses": [ended("apt", code)]}


def found(plan):
    return [each.code for each in (*plan.refused.get("a", ()), *plan.warnings)]


@pytest.mark.parametrize(
    ("code", "detour", "codes"),
    [
        (0, "a mirror", []),
        (100, None, ["driver_packages_unreachable"]),
        (CANNOT_TELL, None, []),
        (CANNOT_TELL, "a mirror", ["driver_packages_unproven"]),
    ],
)
def test_a_node_whose_driver_pod_cannot_get_its_headers_is_refused(fleet, server, code, detour, codes):
    fleet.operator()
    fleet.join("a", package_detour=detour)
    exits(server, code)
    plan = fleet.plan()
    assert (found(plan), plan.moving) == (codes, [] if code == 100 else ["a"])
    assert HEADERS in server.created[0]["spec"]["containers"][0]["command"]


@pytest.mark.parametrize(
    ("system", "variables", "codes"),
    [
        (("ubuntu", "24.04"), {"probe_packages": False}, ["driver_packages_unproven"]),
        (("ubuntu", "24.04"), {"image_has_headers": True}, []),
        (("ubuntu", "24.04"), {"driver_precompiled": True, "driver_version": "580"}, []),
        (("rocky", "9.6"), {}, ["driver_packages_unproven"]),
        (("rocky", "9.6"), {"values": {"driver": PROXY}}, []),
        (("rocky", "9.6"), {"values": {"driver": {"repoConfig": {"configMapName": "repos"}}}}, []),
    ],
)
def test_without_a_probe_a_hosts_mirror_that_the_values_lack_is_a_warning(fleet, server, system, variables, codes):
    fleet.operator()
    fleet.join("a", member={"os": system}, package_detour="a mirror")
    assert (found(fleet.plan(**variables)), server.created) == (codes, [])


def test_check_mode_warns_without_a_pod(fleet, server):
    fleet.operator()
    fleet.join("a", package_detour="a proxy")
    assert (found(fleet.planner().plan_fleet(None)), server.created) == (["driver_packages_unproven"], [])


def test_the_pod_has_the_live_drivers_settings_and_those_to_come_and_no_password_is_shown(fleet, server):
    fleet.operator()
    fleet.join("a")
    live(server, "ClusterPolicy", "p", {"driver": {**PROXY, "secretEnv": "more", "hostNetwork": True}})
    exits(server, 100)
    plan = fleet.plan(values={"driver": {"repoConfig": {"configMapName": "repos"}, "certConfig": {"name": "ca"}}})
    spec = server.created[0]["spec"]
    assert [volume["configMap"]["name"] for volume in spec["volumes"]] == ["repos", "ca"]
    assert (spec["containers"][0]["env"][0], spec["hostNetwork"]) == (PROXY["env"][0], True)
    assert spec["containers"][0]["envFrom"] == [{"secretRef": {"name": "more"}}]
    assert "hunter2" not in f"{plan} {server.commands}"


def test_somebody_elses_driver_object_gives_its_own_settings(fleet, server):
    fleet.operator(driver=True, toolkit=True)
    theirs = DriverObject("mine", False, ["node-a"], SOURCE)
    fleet.state = replace(fleet.state, policy=replace(fleet.state.policy, driver_objects=True), driver_objects=[theirs])
    fleet.join("a")
    live(server, "NVIDIADriver", "other", {"repoConfig": {"name": "wrong"}})
    live(server, "NVIDIADriver", "mine", {"repoConfig": {"name": "repos"}})
    fleet.plan()
    assert server.created[0]["spec"]["volumes"] == [{"name": "sources", "configMap": {"name": "repos"}}]


@pytest.mark.parametrize(
    ("driver", "namespaces"),
    [
        ({}, ["default"]),
        (PROXY, []),
        ({"env": [{"name": "UBUNTU_PRO_TOKEN", "value": "s3cret"}]}, []),
        ({**PROXY, "certConfig": {"name": "ca"}}, ["gpu-operator"]),
    ],
)
def test_a_password_or_token_goes_into_no_other_namespace_than_the_operators(fleet, server, driver, namespaces):
    fleet.runs("device_plugin", "plugin", "nvdp")
    fleet.join("a", labels=ADOPTED)
    assert fleet.plan(values={"driver": driver}).moving == ["a"]
    assert [pod["metadata"]["namespace"] for pod in server.created] == namespaces


def test_the_pod_declines_a_meshs_proxy_which_would_cut_apt_off_until_it_is_up(fleet, server):
    fleet.runs("device_plugin", "plugin", "nvdp")
    fleet.join("a", labels=ADOPTED)
    fleet.plan()
    metadata = server.created[0]["metadata"]
    assert metadata["labels"]["sidecar.istio.io/inject"] == "false"
    assert metadata["annotations"]["linkerd.io/inject"] == "disabled"


UBUNTU = "deb http://eu-west-1.ec2.archive.ubuntu.com/ubuntu noble main\n"
ROCKY = "[baseos]\nmirrorlist=https://mirrors.rockylinux.org/mirrorlist?repo=BaseOS-9\n"


@pytest.mark.parametrize(
    ("files", "apt_config", "detour"),
    [
        ({"/etc/apt/sources.list": UBUNTU}, 'Acquire::http::Proxy::local.example "DIRECT";', None),
        ({"/etc/apt/sources.list": UBUNTU}, 'Acquire::http::Proxy "http://me:pw@proxy.example";', "a proxy"),
        (
            {"/etc/apt/sources.list": f"# {UBUNTU}deb http://nexus.example/archive.ubuntu.com noble main"},
            "",
            "a mirror",
        ),
        ({"/etc/apt/mirrors/debian.list": "https://invented.debian.org/debian\n"}, "", None),
        ({"/etc/yum.repos.d/rocky.repo": ROCKY}, "", None),
        ({"/etc/yum.repos.d/rocky.repo": ROCKY, "/etc/dnf/dnf.conf": "[main]\nproxy=http://p.example"}, "", "a proxy"),
        ({"/etc/yum.repos.d/rocky.repo": f"{ROCKY}enabled=0\n[own]\nbaseurl=http://repo.example"}, "", "a mirror"),
    ],
)
def test_a_hosts_mirror_or_proxy_is_seen(machine, monkeypatch, files, apt_config, detour):
    monkeypatch.setattr(os, "environ", {})
    machine.answers["apt-config"] = Completed(0, apt_config)
    for path, text in files.items():
        machine.write(path, text)
    assert package_detour(machine) == detour
