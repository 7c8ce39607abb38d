import json
import tomllib

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed, Exchange
from ansible_collections.gpufleet.nvidia.plugins.module_utils._containerd.settings import Handler
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import as_facts, observe_node
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.runtimes.k0s import k0s_drop_in

from tests.support.planning import DRIVER, TOOLKIT, codes, plan, refusal, steps
from tests.support.runtimes import K0S_FILE, NVIDIA, PID, install_k0s, run_k0s, runtime_of

CRI = 'plugins."io.containerd.grpc.v1.cri"'
THEIRS = "/etc/k0s/containerd.d/site.toml"
RESTART = {"gpufleet_allow_restart": True}


def by_hand(binary):
    return f'version = 2\n[{CRI}.containerd.runtimes.nvidia.options]\nBinaryName = "{binary}"\n'


@pytest.mark.parametrize(("version", "plugin"), [(2, "io.containerd.grpc.v1.cri"), (3, "io.containerd.cri.v1.runtime")])
def test_the_drop_in_has_only_the_table_of_its_version(version, plugin):
    written = tomllib.loads(k0s_drop_in(version, Handler("", "io.containerd.runc.v2", True, "/etc/base.json")).text)
    assert (written["version"], list(written["plugins"])) == (version, [plugin])
    assert written["plugins"][plugin]["containerd"] == {
        "runtimes": {
            "nvidia": {
                "runtime_type": "io.containerd.runc.v2",
                "base_runtime_spec": "/etc/base.json",
                "options": {"BinaryName": "/usr/bin/nvidia-container-runtime", "SystemdCgroup": True},
            }
        }
    }


def test_writing_is_a_restart_and_waits_for_permission(converged):
    run_k0s(converged.machine)
    planned = plan(converged, TOOLKIT)
    assert (planned.now, planned.later, codes(planned)) == ([], [], ["restart_pending"])
    (step,) = plan(converged, TOOLKIT, **RESTART).later
    assert (step.details["path"], step.details["restart"]["by_itself"]) == (K0S_FILE, True)


def test_a_permitted_reboot_takes_the_drop_in_along(converged):
    run_k0s(converged.machine)
    planned = plan(converged, [*DRIVER, *TOOLKIT], gpufleet_allow_reboot=True)
    assert codes(planned) == ["restart_pending"]
    converged.machine.write("/run/gpufleet/module-options-changed")
    planned = plan(converged, [*DRIVER, *TOOLKIT], gpufleet_allow_reboot=True)
    assert [step.name for step in planned.later] == ["drop_in", "reboot"]


@pytest.mark.parametrize("version", [2, 3])
def test_a_converged_node_is_asked_nothing(converged, version):
    run_k0s(converged.machine, version, NVIDIA, cdi=True)
    converged.machine.write(K0S_FILE, k0s_drop_in(version).text)
    planned = plan(converged, TOOLKIT, **RESTART)
    assert (planned.now, planned.later, codes(planned), converged.asked) == ([], [], [], 0)


def test_a_drop_in_that_was_not_loaded_is_written_again(converged):
    run_k0s(converged.machine)
    converged.machine.write(K0S_FILE, k0s_drop_in(2).text)
    assert codes(plan(converged, TOOLKIT)) == ["restart_pending"]


def test_a_slow_containerd_is_not_restarted_by_a_write(converged):
    run_k0s(converged.machine)
    converged.machine.grpc = lambda *__: Exchange(PID, error="timed out")
    planned = plan(converged, TOOLKIT, **RESTART)
    assert (planned.now, planned.later, codes(planned)) == ([], [], ["runtime_unconfirmed"])


@pytest.mark.parametrize(("release", "version"), [("1.35.4", 2), ("1.36.0", 3), ("2.0.0", 3)])
def test_a_k0s_that_is_down_gets_the_version_of_its_executable(converged, release, version):
    install_k0s(converged.machine, release)
    converged.machine.write("/etc/k0s/containerd.toml", "# k0s_managed=true\nversion = 2\n")
    converged.machine.write(K0S_FILE, "version = 2\n")
    assert steps(plan(converged, TOOLKIT))["drop_in"] == {"path": K0S_FILE, "text": k0s_drop_in(version).text}


def test_an_unknown_version_is_not_guessed(converged):
    install_k0s(converged.machine)
    converged.machine.answers["/usr/local/bin/k0s version"] = Completed(1)
    assert "k0s version" in refusal(plan(converged, TOOLKIT), "runtime_unsupported")


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("controller", "none"),
        ("controller --enable-worker=true", "k0s"),
        ("controller --single", "k0s"),
        ("worker --cri-socket=remote:unix:///var/run/cri-dockerd.sock", "cri-dockerd"),
    ],
)
def test_the_units_flags_say_which_runtime_is_to_come(machine, command, kind):
    install_k0s(machine, command=command)
    assert runtime_of(machine).kind == kind


@pytest.mark.parametrize("file", [K0S_FILE, THEIRS])
def test_a_half_done_upgrade_is_refused_with_the_file_that_would_stop_k0s(converged, file):
    run_k0s(converged.machine)
    install_k0s(converged.machine, "1.36.3")
    converged.machine.write(file, f"[{CRI}]\nenable_cdi = true\n")
    assert file in refusal(plan(converged, TOOLKIT, **RESTART), "runtime_drop_in_rejected")


def test_the_handler_takes_runcs_cgroup_driver_from_the_daemon_or_else_the_files(converged):
    install_k0s(converged.machine)
    converged.machine.write(THEIRS, f"version = 2\n[{CRI}.containerd.runtimes.runc.options]\nSystemdCgroup = true\n")
    written = steps(plan(converged, TOOLKIT))["drop_in"]["text"]
    assert "SystemdCgroup = true" in written
    converged.machine.remove(THEIRS)
    run_k0s(converged.machine, systemd=True)
    assert plan(converged, TOOLKIT, **RESTART).later[0].details["text"] == written


def test_the_default_runtime_stays_unless_the_variable_says_otherwise(converged):
    run_k0s(converged.machine, 2, NVIDIA, cdi=True, default="nvidia")
    converged.machine.write(K0S_FILE, k0s_drop_in(2, as_default=True).text)
    assert plan(converged, TOOLKIT, **RESTART).later == []
    (step,) = plan(converged, TOOLKIT, container_toolkit_set_as_default=False, **RESTART).later
    assert step.details["text"] == k0s_drop_in(2).text


@pytest.mark.parametrize(("name", "is_refused"), [("a.toml", False), ("z.toml", True)])
def test_a_later_drop_ins_default_cannot_be_overridden(converged, name, is_refused):
    run_k0s(converged.machine)
    converged.machine.write(f"/etc/k0s/containerd.d/{name}", f'[{CRI}.containerd]\ndefault_runtime_name = "crun"\n')
    planned = plan(converged, TOOLKIT, container_toolkit_set_as_default=True, **RESTART)
    assert codes(planned) == ["runtime_handler_foreign"] * is_refused


@pytest.mark.parametrize(
    ("binary", "code"),
    [
        (NVIDIA, "cdi_disabled"),
        ("/opt/bin/other", "runtime_handler_foreign"),
        ("/usr/local/nvidia/toolkit/nvidia-container-runtime", "handler_owned_by_operator"),
    ],
)
def test_somebody_elses_handler_gets_no_second_writer(converged, binary, code):
    run_k0s(converged.machine, 2, binary)
    converged.machine.write(THEIRS, by_hand(binary))
    planned = plan(converged, TOOLKIT, **RESTART)
    assert (planned.now, planned.later, codes(planned)) == ([], [], [code])
    assert THEIRS in planned.findings[0].message


def test_a_config_that_its_user_took_over_is_edited_in_place(converged):
    run_k0s(converged.machine)
    converged.machine.write("/etc/k0s/containerd.toml", "version = 2\n")
    planned = plan(converged, TOOLKIT, **RESTART)
    handler = steps(planned)["handler"]
    assert (handler["path"], handler["containerd"]) == ("/etc/k0s/containerd.toml", "/var/lib/k0s/bin/containerd")
    assert planned.later[0].details["service"] == "k0sworker"


def test_a_drop_ins_password_stays_on_the_node(machine):
    run_k0s(machine)
    machine.write(THEIRS, f'{by_hand(NVIDIA)}[{CRI}.registry.configs.x.auth]\npassword = "s3cret"\n')
    facts = json.dumps(as_facts(observe_node(machine, 30)))
    assert THEIRS in facts
    assert "s3cret" not in facts


def test_a_node_whose_k0s_is_down_is_still_a_member(machine):
    machine.write("/var/lib/k0s/kubelet/pods/1/etc-hosts")
    assert observe_node(machine, 30).kubelet.cluster_member


def test_a_leftover_unit_does_not_claim_a_kubeadm_member_whose_kubelet_is_down(machine):
    install_k0s(machine)
    machine.write("/var/snap/microk8s/current/args/kubelet")
    machine.write("/etc/kubernetes/kubelet.conf")
    assert runtime_of(machine).socket == "/run/containerd/containerd.sock"
    machine.add_unit("k0sworker", "/usr/local/bin/k0s worker", active="activating")
    assert runtime_of(machine).kind == "k0s"
