"""host_driver_version."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import read_settings

from tests.support.machine import A100
from tests.support.planning import DRIVER, plan, refusal, steps

PARTS = ("nvidia-open-kernel-dkms", "nvidia-kernel-dkms", "nvidia-smi", "libcuda1")


@pytest.fixture
def two_releases(debian):
    debian.machine.add_device(A100)
    debian.versions.update({name: ["550.163.01-2", "550.144.03-2", "550.144.03-1"] for name in PARTS})
    return debian


def test_an_older_release_in_the_archive_is_asked_for_by_its_newest_revision(two_releases):
    requests = steps(plan(two_releases, DRIVER, host_driver_version="550.144.03"))["install"]["packages"]
    assert {f"{name}=550.144.03-2" for name in PARTS if name != "nvidia-kernel-dkms"} <= set(requests)


def test_a_release_that_no_source_has_is_refused_and_not_replaced_by_another(two_releases):
    found = refusal(plan(two_releases, DRIVER, host_driver_version="550.90.07"), "driver_package_unavailable")
    assert "it is 550.163.01, and no source has the pinned 550.90.07" in found


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"host_driver_version": "580.95.05", "host_driver_branch": 570}, "but host_driver_branch is 570"),
        ({"host_driver_version": "580.95.05", "host_driver_packages": "libcuda1=580.82.07-1"}, "has libcuda1=580.82"),
        ({"host_driver_version": 550.120}, "in quotes"),
        ({"host_driver_version": "580"}, "a full driver version"),
        ({"host_driver_branch": "580.95.05"}, "goes in host_driver_version"),
    ],
)
def test_a_version_that_is_unclear_is_refused(variables, cause):
    with pytest.raises(Refusal, match=cause):
        read_settings(variables)
