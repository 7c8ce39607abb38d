"""The lab's XML and NVLinks: their shape against the real ones, and each fault as the collection judges it."""

from xml.etree import ElementTree

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._hardware.readings import Readings
from ansible_collections.gpufleet.nvidia.plugins.module_utils._hardware.verdict import judge

from tests.lab.hardware import H100_SXM, V100
from tests.lab.sim import smi_report, views
from tests.lab.sim.gpu_health import FAULTS
from tests.support.simulated_gpus import VERSION, SimulatedGpus


def paths(element, above=""):
    return {path for child in element for path in (f"{above}/{child.tag}", *paths(child, f"{above}/{child.tag}"))}


@pytest.mark.parametrize(("branch", "name"), [(515, "a10g-v11"), (570, "a100-v12"), (580, "h100-v13")])
def test_every_element_is_one_that_the_real_driver_prints(tmp_path, sample, branch, name):
    ours = ElementTree.fromstring(smi_report.gpu_element(SimulatedGpus(tmp_path, H100_SXM, 1).gpus[0], 0, branch))
    assert paths(ours) - paths(ElementTree.fromstring(sample(f"smi-{name}.xml")).find("gpu")) == set()


@pytest.mark.parametrize(
    ("card", "fault", "action"),
    [
        (H100_SXM, "application", "none"),
        (H100_SXM, "remap_pending", "reset"),
        (H100_SXM, "remap_failed", "replace"),
        (H100_SXM, "gsp_timeout", "reset"),
        (H100_SXM, "hot", "inspect"),
        (H100_SXM, "narrow_link", "inspect"),
        (H100_SXM, "nvlink_down", "inspect"),
        (V100, "remap_pending", "reboot"),
        (V100, "remap_failed", "replace"),
    ],
)
def test_a_fault_shows_on_its_gpu_alone(tmp_path, card, fault, action):
    node = SimulatedGpus(tmp_path, card, 2)
    node.gpus[1].update(FAULTS[fault][0])
    for name, text in views.reports(node.gpus, VERSION).items():
        node.module_version.with_name(name).write_text(text)
    found = judge(Readings(node.run("nvidia-smi -q -x"), node.run("nvidia-smi nvlink -s"), []))
    assert ([gpu.action for gpu in found.gpus], found.unknown) == (["none", action], [])
