"""NVIDIA's packages from before it renamed them. Names are real; releases and the lesser relations are invented."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.systems.nvidia_apt import installed_source

from tests.lab.apt.package import Package
from tests.support.drivers import candidate
from tests.support.machine import A100, Machine
from tests.support.real_apt import RealApt, needs_apt

OLD, NEWER, LATEST = "550.54.15", "550.127.08", "580.95.05"


def _release(system, version):
    branch, revision = version[:3], f"{version}-{'0ubuntu1' if system == 'ubuntu' else '1'}"
    stems = ("nvidia-dkms", "libnvidia-compute", "nvidia-compute-utils", "nvidia-utils")
    debians = ["nvidia-kernel-dkms", "libcuda1", "nvidia-smi"]
    parts = [f"{stem}-{branch}" for stem in stems] if system == "ubuntu" else debians
    return [
        Package("cuda-drivers", f"{version}-1", depends=[f"cuda-drivers-{branch} (= {version}-1)"]),
        Package(f"cuda-drivers-{branch}", f"{version}-1", depends=[f"{name} (>= {version})" for name in parts]),
        *(Package(name, revision, fields=_excludes(name.removesuffix(f"-{branch}"))) for name in parts),
        *([] if version == NEWER else [Package("nvidia-settings", revision)]),
    ]


def _excludes(stem):
    return dict.fromkeys(("Provides", "Conflicts"), f"{stem}-any")


@pytest.fixture(params=[("ubuntu", "22.04"), ("debian", "12")], ids=lambda system: system[0])
def older(request, tmp_path):
    machine, system = Machine(tmp_path, *request.param), request.param[0]
    machine.add_device(A100)
    machine.working_driver(OLD, "proprietary")
    machine.write(f"/lib/modules/{machine.kernel}/build/Makefile")
    apt = RealApt(machine, _release(system, OLD))
    apt.install("cuda-drivers", "nvidia-settings")
    apt.offered += [*_release(system, NEWER), *_release(system, LATEST)]
    return apt


@needs_apt
@pytest.mark.parametrize("pin", [{}, {"host_driver_branch": 550}])
def test_cuda_drivers_is_upgraded_within_its_branch(older, pin):
    examined = candidate(older, "upgrade", **pin)
    assert examined.blockers == []
    releases = {name: version.partition("-")[0] for name, version in examined.target.install.items()}
    assert releases == dict.fromkeys(older.machine.packages.keys() - {"nvidia-settings"}, NEWER)
    assert examined.target.remove == []


@pytest.mark.parametrize(
    ("names", "source"),
    [
        ("cuda-drivers-550 nvidia-dkms-550", "nvidia"),
        ("cuda-drivers-fabricmanager-550 nvidia-dkms-550", "nvidia"),
        ("nvidia-open-560 nvidia-dkms-560-open", "nvidia"),
        ("cuda-drivers-fabricmanager-535 libnvidia-compute-535-server", "distribution"),
        ("cuda-drivers-535 linux-modules-nvidia-535-generic", "distribution"),
        ("nvidia-dkms-550", None),
    ],
)
def test_nvidias_metapackages_tell_the_source_unless_the_driver_is_plainly_ubuntus(ubuntu, names, source):
    ubuntu.install(*names.split())
    assert installed_source(observe_node(ubuntu.machine, 30)) == source
