"""An install in a user's words. The packages are invented."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.preview import Change, Simulation
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.install_summary import describe_install

CUDA, TOOLKIT = ("libcuda1", None, "580.95.05-1"), "nvidia-container-toolkit"


@pytest.mark.parametrize(
    ("changes", "summary"),
    [
        ([CUDA, ("nvidia-kernel-open-dkms", None, "580.95.05-1")], "Install driver 580.95.05 (open, DKMS): 2 packages"),
        (
            [
                ("linux-modules-nvidia-580-6.8.0-1", None, "6.8.0-1.1"),
                CUDA,
                ("nvidia-fabricmanager-580", None, "580.9"),
            ],
            "Install driver 580.95.05 (proprietary, prebuilt) and Fabric Manager: 3 packages",
        ),
        (
            [("nvidia-fabricmanager", "580.82.07-1", "580.95.05-1")],
            "Upgrade Fabric Manager from 580.82.07 to 580.95.05",
        ),
        ([(TOOLKIT, None, "1.20.0-1")], "Install the container toolkit 1.20.0"),
        ([(TOOLKIT, "1.17.8-1", "1.20.0-1")], "Upgrade the container toolkit from 1.17.8 to 1.20.0"),
        ([(TOOLKIT, "1.20.0-1", "1.9.0-1")], "Downgrade the container toolkit from 1.20.0 to 1.9.0"),
        ([(TOOLKIT, "1.20.0-1", "1.20.0-2")], "Upgrade the container toolkit from 1.20.0-1 to 1.20.0-2"),
        (
            [("libnvidia-container1", "1.17.8-1", "1.20.0-1")],
            "Bring libnvidia-container1 to the container toolkit's version, 1.20.0",
        ),
        ([("gcc-12", None, "12.3.0-1")], "Install gcc-12"),
    ],
)
def test_an_install_names_its_versions(changes, summary):
    assert describe_install([changes[0][0]], Simulation([Change(*each) for each in changes])) == summary
