import json
import tomllib

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.gpu_containers import find_gpu_containers

from tests.support.planning import TOOLKIT, codes, plan, refusal, steps
from tests.support.runtimes import CRIO_FILE, NVIDIA, PID, run_crio, runtime_of

RESTART = {"gpufleet_allow_restart": True}
BY_CTK = f'[crio.runtime.runtimes.nvidia]\nruntime_path = "{NVIDIA}"\nruntime_type = "oci"\n'
TOOLKIT_CONFIG = "/etc/nvidia-container-runtime/config.toml"


@pytest.fixture
def crio(converged):
    run_crio(converged.machine)
    converged.machine.write("/usr/bin/crun")
    return converged


def written(archive, **variables):
    (step,) = plan(archive, TOOLKIT, **RESTART, **variables).later
    return step.details


def test_the_handler_inherits_all_but_the_program_from_the_default_runtime(crio):
    details = written(crio)
    assert (details["path"], details["restart"]["service"], details["restart"]["by_itself"]) == (
        CRIO_FILE,
        "crio",
        False,
    )
    assert tomllib.loads(details["text"])["crio"]["runtime"] == {
        "runtimes": {
            "nvidia": {
                "runtime_path": NVIDIA,
                "runtime_type": "oci",
                "runtime_root": "/run/crun",
                "monitor_path": "/usr/libexec/crio/conmon",
                "allowed_annotations": ["io.containers.trace-syscall"],
            }
        }
    }


@pytest.mark.parametrize("as_default", [None, True])
def test_once_it_is_loaded_nothing_is_left_to_do(crio, as_default):
    text = written(crio, container_toolkit_set_as_default=as_default)["text"]
    crio.machine.write(CRIO_FILE, text)
    assert codes(plan(crio, TOOLKIT)) == ["restart_pending"]
    run_crio(crio.machine, text)
    planned = plan(crio, TOOLKIT, **RESTART)
    assert (planned.now, planned.later, codes(planned)) == ([], [], [])


def test_a_later_table_replaces_an_earlier_one_whatever_its_files_name(crio):
    crio.machine.write(
        "/etc/crio/crio.conf.d/20/crun.bak", '[crio.runtime.runtimes.crun]\nmonitor_path = "/opt/conmon"\n'
    )
    handler = tomllib.loads(written(crio)["text"])["crio"]["runtime"]["runtimes"]["nvidia"]
    assert (handler["monitor_path"], "runtime_root" in handler) == ("/opt/conmon", False)


def test_a_virtual_machine_runtime_is_no_model(crio):
    kata = '[crio.runtime]\ndefault_runtime = "kata"\n[crio.runtime.runtimes.kata]\nruntime_type = "vm"\n'
    crio.machine.write("/etc/crio/crio.conf.d/50-kata", kata + "privileged_without_host_devices = true\n")
    assert "privileged" not in written(crio)["text"]


def test_the_daemons_own_directory_is_used(crio):
    crio.machine.add_process(PID, "/usr/bin/crio", "--config-dir", "/opt/crio.d/", service="crio.service")
    assert written(crio)["path"] == "/opt/crio.d/99-gpufleet-nvidia.conf"


def test_nvidias_runtime_is_told_of_a_crun_that_is_off_the_path(crio):
    crio.machine.remove("/usr/bin/crun")
    assert steps(plan(crio, TOOLKIT)) == {
        "low_level_runtime": "nvidia-container-runtime.runtimes=/usr/libexec/crio/crun"
    }
    crio.machine.write(TOOLKIT_CONFIG, '[nvidia-container-runtime]\nruntimes = ["/usr/libexec/crio/crun"]\n')
    assert plan(crio, TOOLKIT).now == []


def test_a_handler_from_nvidia_ctk_is_kept_and_only_loaded(crio):
    crio.machine.write("/etc/crio/crio.conf.d/99-nvidia.toml", BY_CTK)
    assert [step.name for step in plan(crio, TOOLKIT, **RESTART).later] == ["restart"]


def test_a_file_in_the_directory_that_cri_o_does_not_read_counts_for_nothing(crio):
    crio.machine.write("/etc/crio/conf.d/99-nvidia.toml", BY_CTK)
    assert written(crio)["path"] == CRIO_FILE


@pytest.mark.parametrize(
    ("file", "expected"), [("/etc/crio/crio.conf.d/x", "runtime_drop_in_rejected"), (CRIO_FILE, "restart_pending")]
)
def test_a_file_that_would_stop_the_restart_is_refused_unless_it_is_ours_to_mend(crio, file, expected):
    """The message is CRI-O 1.34's."""
    crio.machine.write(file, "broken [\n")
    cause = f"unable to decode configuration {file}: toml: line 1: expected '.' or '=', but got '[' instead"
    said = f'level=fatal msg="get and merge config from context: update config from path: walk path: {cause}"\n'
    crio.machine.answers["crio --config= --config-dir=/etc/crio/crio.conf.d version"] = Completed(1, stderr=said)
    assert (codes(plan(crio, TOOLKIT)), runtime_of(crio.machine).config.error) == ([expected], cause)


def test_a_cri_o_that_is_down_is_configured_and_not_started(converged):
    converged.machine.write("/etc/crio/crio.conf")
    converged.machine.add_unit("crio", "/usr/bin/crio", active="inactive")
    assert list(steps(plan(converged, TOOLKIT))["drop_in"]) == ["path", "text"]


def test_one_that_cannot_be_asked_is_not_restarted(crio):
    crio.machine.answers["crio"] = Completed(1, stderr='unknown command "status"')
    assert "1.28" in refusal(plan(crio, TOOLKIT, **RESTART), "runtime_unsupported")
    crio.machine.answers["crio"] = Completed(124, timed_out=True)
    planned = plan(crio, TOOLKIT, **RESTART)
    assert (planned.later, codes(planned)) == ([], ["runtime_unconfirmed"])


def test_its_containers_are_seen_before_a_reload(machine):
    bundle = {
        "annotations": {"io.kubernetes.pod.namespace": "ml", "io.kubernetes.pod.name": "train"},
        "linux": {
            "cgroupsPath": "kubepods.slice:crio:ab",
            "devices": [{"path": "/dev/nvidia0", "major": 195, "minor": 0}],
        },
    }
    machine.write("/run/containers/storage/overlay-containers/ab/userdata/config.json", json.dumps(bundle))
    assert [(each.container_id, each.pod) for each in find_gpu_containers(machine) if each.cause] == [
        ("ab", "ml/train")
    ]


def test_a_runc_on_the_path_gets_none_of_cruns_state_and_no_pod_unannounced(crio):
    crio.machine.write("/usr/bin/runc")
    assert "/run/crun" not in written(crio)["text"]
    assert codes(plan(crio, TOOLKIT, **RESTART)) == []
    assert codes(plan(crio, TOOLKIT, container_toolkit_set_as_default=True, **RESTART)) == ["runtime_program_differs"]
