"""The reset and the evidence, on an invented machine."""

import base64

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.reset import reset_gpus
from ansible_collections.gpufleet.nvidia.plugins.module_utils._hardware.kernel_log import reset_marker
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._repair.evidence import BUG_REPORT, collect

RESET = "nvidia-smi --gpu-reset -i GPU-0,GPU-1"


@pytest.mark.parametrize(
    ("answer", "error"),
    [(Completed(0), None), (Completed(255, "In use"), "In use"), (Completed(9), "It exited with 9.")],
)
def test_what_is_stopped_for_a_reset_comes_back_and_only_success_clears_the_xids(machine, answer, error):
    machine.write("/dev/kmsg")
    for pid, name in enumerate(("nvidia-dcgm", "nvidia-fabricmanager", "nvidia-persistenced"), 20):
        machine.add_unit(name)
        machine.add_process(pid, name, service=f"{name}.service", holds="/dev/nvidia0")
    modes = Completed(0, "GPU-0, Enabled\nGPU-1, Disabled\nGPU-2, Enabled\n")
    machine.answers |= {"systemctl": Completed(0), "nvidia-smi": modes, RESET: answer}
    assert reset_gpus(None, machine, ["GPU-0", "GPU-1"]) == {"error": error}
    assert [" ".join(each) for each in machine.commands[-5:]] == [
        "systemctl stop -- nvidia-dcgm",
        "nvidia-smi -pm 0 -i GPU-0",
        RESET,
        "nvidia-smi -pm 1 -i GPU-0",
        "systemctl start -- nvidia-dcgm",
    ]
    assert machine.read("/dev/kmsg").splitlines() == ([] if error else [reset_marker("GPU-0"), reset_marker("GPU-1")])


@pytest.mark.parametrize(
    ("answer", "content", "is_missed"),
    [
        (Completed(0, base64.b64encode(b"report").decode()), b"report", False),
        (Completed(127), None, False),
        (Completed(124, timed_out=True), None, True),
        (Completed(0, "cut"), None, True),
    ],
)
def test_a_bug_report_is_missed_only_where_its_tool_is_there_and_fails(machine, answer, content, is_missed):
    machine.answers["sh"] = answer
    found = collect(machine, 1, 1)
    assert (found.files.get(BUG_REPORT), BUG_REPORT in found.missing) == (content, is_missed)
