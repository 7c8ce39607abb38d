import tomllib

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.toolkit import CONFIG as RUNTIME_CONFIG
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.cri import CriStatus
from ansible_collections.gpufleet.nvidia.plugins.module_utils._sysext.toolkit import ACTIVATION_LINK

from tests.support.planning import CONFIG, RUNC, codes, refusal, steps
from tests.support.sysext import BOOTED, NEWER, OPEN_595, TOOLKIT

KEY = "accept-nvidia-visible-devices-envvar-when-unprivileged"
RESTART = {"gpufleet_allow_restart": True}


def test_the_toolkit_is_updated_only_on_request_and_with_permission(working):
    working.toolkits = ["1.21.0", "1.20.0"]
    assert (working.plan(**RESTART).later, working.asked) == ([], 0)
    planned = working.plan(sysext_guard_toolkit_update=True)
    assert (list(steps(planned)), codes(planned)) == (["fetch_toolkit"], ["restart_pending"])
    planned = working.plan(sysext_guard_toolkit_update=True, **RESTART)
    assert [step.summary for step in planned.later] == [
        "Activate nvidia-container-toolkit 1.21.0, which restarts containerd"
    ]
    working.activate_toolkit("1.21.0")
    planned = working.plan(sysext_guard_toolkit_update=True, **RESTART)
    assert planned.now + planned.later == []


def test_a_merged_toolkit_is_enabled_without_a_restart(working):
    working.machine.remove(ACTIVATION_LINK)
    working.carry_out(*working.plan().now)
    assert (working.plan().now, codes(working.plan())) == ([], [])


def test_a_provisioned_toolkit_is_not_activated_a_second_time(working):
    working.machine.remove(ACTIVATION_LINK)
    working.machine.write("/etc/extensions/nvidia-container-toolkit.raw", "image")
    assert working.plan().now == []


def test_a_containerd_that_has_not_restarted_since_is_named(working):
    planned = working.plan(loaded=RUNC)
    assert codes(planned) == ["restart_pending"]
    assert "has not loaded the nvidia handler since the toolkit was merged" in str(planned.findings)
    assert working.plan(loaded=RUNC, **RESTART).later[0].details["restart"]["old_pid"] == 77


def test_a_config_without_the_import_is_named_and_no_restart_is_wasted(working):
    planned = working.plan(loaded=RUNC, configured=RUNC, **RESTART)
    assert (planned.later, codes(planned)) == ([], ["sysext_import_missing"])
    assert f"{CONFIG} does not import /usr/share/bluefin/containerd/conf.d/*.toml" in str(planned.findings)


@pytest.mark.parametrize(("config", "restarts"), [("version = 3\n", True), ('imports = ["x"]\n', False)])
def test_the_os_adds_the_import_only_to_a_config_that_has_none(working, config, restarts):
    working.machine.write("/usr/libexec/bluefin-kubeadm-containerd-migrate")
    working.machine.write(CONFIG, config)
    assert bool(working.plan(loaded=RUNC, configured=RUNC, **RESTART).later) is restarts


def test_a_silent_runtime_is_not_restarted(working):
    planned = working.plan(loaded=CriStatus(77, False, "timed out", None), **RESTART)
    assert (planned.later, codes(planned)) == ([], ["runtime_unconfirmed"])


@pytest.mark.parametrize("version", [2, 3])
def test_k0s_gets_a_drop_in_which_counts_as_a_restart(working, version):
    working.machine.add_process(9, "/usr/bin/kubelet", "--container-runtime-endpoint=unix:///run/k0s/containerd.sock")
    working.machine.write("/etc/k0s/containerd.toml", f"# k0s_managed=true\nversion = {version}\n")
    assert codes(working.plan(loaded=RUNC, configured=None)) == ["restart_pending"]
    (step,) = working.plan(loaded=RUNC, configured=None, **RESTART).later
    working.carry_out(step)
    (path,) = working.machine.glob("/etc/k0s/containerd.d/*")
    assert tomllib.loads(working.machine.read(path))["version"] == version
    assert [each["words"] for each in step.details["restart"]["undo"]] == [["remove", path]]


def test_k0s_is_not_made_to_restart_into_a_drop_in_that_it_rejects(working):
    working.machine.add_process(9, "/usr/bin/kubelet", "--container-runtime-endpoint=unix:///run/k0s/containerd.sock")
    working.machine.write("/etc/k0s/containerd.toml", "# k0s_managed=true\nversion = 3\n")
    working.machine.write("/etc/k0s/containerd.d/old.toml", "version = 2\n")
    planned = working.plan(loaded=RUNC, configured=None, **RESTART)
    assert (planned.later, "old.toml" in str(planned.findings)) == ([], True)


def test_a_missing_or_stale_cdi_spec_is_written_again(working):
    working.machine.write("/var/run/cdi/nvidia.yaml", "kind: nvidia.com/gpu\nhostPath: /usr/lib/libcuda.so.580\n")
    assert list(steps(working.plan())) == ["cdi"]
    working.machine.remove("/var/run/cdi/nvidia.yaml")
    assert list(steps(working.plan())) == ["cdi"]
    working.machine.write("/etc/cdi/mine.yaml", "kind: nvidia.com/gpu\nhostPath: /gone\n")
    assert "/etc/cdi/mine.yaml names /gone" in refusal(working.plan(), "sysext_cdi_stale")


def test_open_device_access_is_reported_with_what_closes_it(working):
    (finding,) = working.plan().findings
    assert (finding.code, finding.severity) == ("sysext_devices_open", "info")
    assert "handoff closes that" in finding.remedy


@pytest.mark.parametrize("before", ["", f"# Ours\n{KEY} = true\n", '[nvidia-container-runtime]\nlog-level = "debug"\n'])
def test_the_stricter_setting_keeps_the_rest_of_the_file(working, before):
    working.machine.write(RUNTIME_CONFIG, before)
    working.carry_out(*working.plan(sysext_guard_strict_devices=True).now)
    assert tomllib.loads(working.machine.read(RUNTIME_CONFIG)) == {**tomllib.loads(before), KEY: False}
    assert working.plan(sysext_guard_strict_devices=True).now == []
    assert [finding.code for finding in working.plan().findings] == ["sysext_devices_strict"]
    assert list(steps(working.plan(sysext_guard_strict_devices=False))) == ["devices"]


def test_a_broken_runtime_config_is_not_overwritten(working):
    working.machine.write(RUNTIME_CONFIG, "[broken\n")
    refusal(working.plan(sysext_guard_strict_devices=True), "file_unreadable")


def test_an_activation_does_not_unmerge_a_driver_whose_image_is_gone(bare):
    bare.merge(f"{OPEN_595}_{BOOTED}")
    bare.released = [NEWER]
    assert f"would unmerge {OPEN_595}" in refusal(bare.plan(), "sysext_fetch_failed")
    bare.released = [BOOTED]
    assert list(steps(bare.plan())) == ["fetch_toolkit", "fetch", "select", "activate"]


def test_an_update_does_not_unmerge_it_either(working):
    working.machine.remove(f"/var/lib/extensions/{OPEN_595}_{BOOTED}.raw")
    working.released, working.toolkits = [NEWER], ["1.21.0"]
    assert codes(working.plan()) == ["sysext_boot_without_driver"]
    refusal(working.plan(sysext_guard_toolkit_update=True, **RESTART), "sysext_fetch_failed")


def test_the_cdi_spec_waits_for_a_pending_merge(bare):
    bare.activate_toolkit()
    bare.machine.remove("/var/run/cdi/nvidia.yaml")
    bare.machine.add_process(9, "/usr/bin/kubelet")
    bare.stage(OPEN_595)
    bare.enable(OPEN_595)
    assert (bare.plan().now, codes(bare.plan())) == ([], ["restart_pending"])


def test_an_update_that_cannot_reach_a_provisioned_toolkit_is_named(working):
    working.machine.write(f"/etc/extensions/{TOOLKIT}.raw", "image")
    planned = working.plan(sysext_guard_toolkit_update=True, **RESTART)
    assert (planned.later, codes(planned)) == ([], ["toolkit_left_alone"])
    working.machine.remove("/usr/share/bluefin/containerd/conf.d/nvidia-container-runtime.toml")
    assert "Provision a newer image" in str(working.plan(loaded=RUNC, configured=RUNC).findings)


@pytest.mark.parametrize(("offered", "expected"), [("1.20.10", ["fetch_toolkit", "activate"]), ("1.20.1-1", [])])
def test_whole_versions_are_compared(working, offered, expected):
    working.activate_toolkit("1.20.1")
    working.toolkits = [offered]
    planned = working.plan(sysext_guard_toolkit_update=True, **RESTART)
    assert [step.name for step in planned.now + planned.later] == expected


def test_an_offline_node_is_told_how_to_redirect_the_toolkit(bare):
    def only_the_mirror(listing):
        if "file:///srv/mirror" not in listing.words:
            raise Refusal(listing.failure)
        return [BOOTED]

    bare.sysupdate_versions = only_the_mirror
    planned = bare.plan(sysext_guard_source_url="file:///srv/mirror")
    assert f"/etc/sysupdate.{TOOLKIT}.d/" in refusal(planned, "sysext_fetch_failed")
