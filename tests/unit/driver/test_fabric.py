import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver import fabric
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.state import ensure_state
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.pci import observe_pci
from ansible_collections.gpufleet.nvidia.plugins.module_utils._swap.holders import sort_holders
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.fabric import BRIDGE_AT_BOOT

from tests.support.drivers import blocker, candidate
from tests.support.machine import A100, B200, H100
from tests.support.planning import DRIVER, codes, plan, refusal, steps

JOINED, JOINING = "Completed, Success", "In Progress, N/A"


def ask(machine, state=None, check_mode=False):
    return ensure_state(machine, state, 30, check_mode=check_mode)


def managers(requests):
    return [each for each in requests if each.startswith(("nvidia-fabric", "libnvidia-nscq", "nvlsm", "infiniband"))]


def lose_manager(archive):
    machine = archive.machine
    del machine.answers["nv-fabricmanager"], machine.units["nvidia-fabricmanager"]
    del machine.packages["nvidia-fabricmanager"], machine.packages["libnvidia-nscq"]
    machine.gpus_report(JOINING, JOINING)


def test_switches_decide_and_not_the_cards_model(machine):
    machine.add_device(B200)
    machine.add_switch_bridge(b"\x82\x0b\x00ConnectX-7\x78")
    machine.add_switch(driver="vfio-pci")
    assert not observe_pci(machine).has_fabric
    machine.add_switch()
    assert observe_pci(machine).has_fabric


def test_a_b200s_switches_are_found_behind_their_bridge_with_or_without_its_driver(machine):
    machine.add_device(B200)
    bridge = machine.add_switch_bridge()
    assert observe_pci(machine).switch_bridges == [bridge]
    machine.link("/sys/class/infiniband/mlx5_0/device", f"../../../bus/pci/devices/{bridge}")
    assert (observe_pci(machine).switch_bridges, observe_pci(machine).has_fabric) == ([bridge], True)


def test_a_converged_machine_is_asked_nothing(hgx, naps):
    planned = plan(hgx, DRIVER)
    assert (planned.now, planned.findings, hgx.asked, naps) == ([], [], 0, [])


def test_nvlink_that_is_turned_off_needs_no_fabric(hgx):
    lose_manager(hgx)
    hgx.machine.write("/proc/driver/nvidia/params", "EnableMSI: 1\nNvLinkDisable: 1\n")
    assert (ask(hgx.machine)["health"], plan(hgx, DRIVER).now) == ("healthy", [])


@pytest.mark.parametrize(
    ("version", "service", "second_gpu", "code"),
    [
        (None, None, JOINING, "fabric_manager_missing"),
        ("580.95.05", "failed", JOINING, "fabric_manager_mismatch"),
        ("580.82.07", "failed", "[N/A], [N/A]", "fabric_down"),
        ("580.82.07", "activating", "N/A, N/A", "fabric_down"),
        ("580.82.07", "active", JOINING, "fabric_down"),
        ("580.82.07", "active", "Completed, Insufficient Resources", "fabric_down"),
    ],
)
def test_a_normal_nvidia_smi_is_not_health(hgx, version, service, second_gpu, code):
    hgx.machine.fabric_manager(version, service) if version else lose_manager(hgx)
    hgx.machine.gpus_report(JOINED, second_gpu)
    result = ask(hgx.machine)
    assert (result["health"], result["fabric_up"], result["findings"][0]["code"]) == ("fabric_down", False, code)


def test_a100s_report_no_state_and_the_service_decides(hgx):
    hgx.machine.gpus_report("[N/A], [N/A]", "N/A, N/A")
    assert ask(hgx.machine)["fabric_up"]


def test_links_that_are_still_training_are_waited_for(hgx, monkeypatch):
    hgx.machine.gpus_report(JOINED, JOINING)
    monkeypatch.setattr(fabric, "pause", lambda __: hgx.machine.gpus_report(JOINED, JOINED))
    assert ask(hgx.machine)["health"] == "healthy"


def test_a_start_that_does_not_bring_the_fabric_up_fails(hgx):
    hgx.machine.fabric_manager("580.82.07", "failed", "disabled")
    hgx.machine.gpus_report(JOINING, JOINING)
    hgx.machine.answers["modprobe"] = Completed(0)
    assert ask(hgx.machine, "loaded", check_mode=True)["changed"]
    assert ["systemctl", "start", "nvidia-fabricmanager"] not in hgx.machine.commands
    assert "[fabric_down]" in ask(hgx.machine, "loaded")["msg"]
    assert ["systemctl", "start", "nvidia-fabricmanager"] in hgx.machine.commands
    assert ["systemctl", "--no-reload", "enable", "nvidia-fabricmanager"] in hgx.machine.commands


def test_debian_gets_the_newest_release_that_has_a_manager_in_one_transaction(debian):
    debian.machine.add_device(A100)
    debian.machine.add_switch()
    planned = steps(plan(debian, DRIVER))
    requests = planned["install"]["packages"]
    assert managers(requests) == ["nvidia-fabricmanager=590.48.01-1", "libnvidia-nscq=590.48.01-1"]
    assert "nvidia-kernel-open-dkms=590.48.01-1" in requests
    assert {"nvidia-fabricmanager", "libnvidia-nscq", "libcuda1"} < set(planned["hold"])


def test_ubuntu_takes_a_branch_that_has_a_manager_and_needs_no_other_source(ubuntu):
    ubuntu.machine.add_device(H100)
    ubuntu.machine.add_switch()
    assert managers(steps(plan(ubuntu, DRIVER))["install"]["packages"]) == [
        "nvidia-fabricmanager-580=580.95.05-0ubuntu0.24.04.1",
        "libnvidia-nscq-580=580.95.05-0ubuntu0.24.04.1",
    ]
    assert ubuntu.urls == set()


def test_a_b200_also_gets_the_subnet_manager_and_its_module(ubuntu):
    ubuntu.machine.add_device(B200)
    ubuntu.machine.add_switch_bridge()
    planned = steps(plan(ubuntu, DRIVER))
    names = [request.partition("=")[0] for request in managers(planned["install"]["packages"])]
    assert names == ["nvidia-fabricmanager-580", "libnvidia-nscq-580", "nvlsm", "infiniband-diags"]
    assert planned["install"]["sources"]["nvidia_last_resort"]
    assert BRIDGE_AT_BOOT in [file["path"] for file in planned["files"]["write"]]
    assert "nvlsm" in refusal(plan(ubuntu, DRIVER, host_driver_source="distribution"), "fabric_manager_unavailable")


def test_no_driver_is_installed_that_would_lack_its_manager(debian):
    debian.machine.add_device(A100)
    debian.machine.add_switch()
    assert "550.163.01" in refusal(
        plan(debian, DRIVER, host_driver_source="distribution"), "fabric_manager_unavailable"
    )
    assert "has no Fabric Manager" in refusal(
        plan(debian, DRIVER, host_driver_branch=595), "driver_package_unavailable"
    )


def test_a_missing_manager_comes_at_the_installed_drivers_version_and_not_the_newest(hgx):
    lose_manager(hgx)
    planned = steps(plan(hgx, DRIVER))
    assert list(planned) == ["install", "hold", "load"]
    assert planned["install"]["packages"] == ["nvidia-fabricmanager=580.82.07-1", "libnvidia-nscq=580.82.07-1"]


def test_a_manager_that_would_take_the_driver_along_is_refused(hgx):
    lose_manager(hgx)
    hgx.nvidia.depends["nvidia-fabricmanager"] = ("libcuda1",)
    assert "would change the driver's libcuda1" in refusal(plan(hgx, DRIVER), "fabric_manager_unavailable")


def test_a_running_manager_is_replaced_only_on_a_drained_node(hgx):
    hgx.machine.fabric_manager("580.95.05")
    hgx.install("nvidia-fabricmanager=580.95.05-1")
    planned = plan(hgx, DRIVER)
    assert (list(steps(planned)), set(codes(planned))) == (["files"], {"next_boot_without_driver", "reboot_pending"})
    assert steps(planned)["files"]["write"] == [{"path": fabric.MANAGER_REPLACED, "content": ""}]
    assert [step.name for step in plan(hgx, DRIVER, gpufleet_allow_reboot=True).later] == ["install", "reboot"]
    hgx.machine.write(fabric.MANAGER_REPLACED)
    hgx.machine.fabric_manager("580.82.07")
    assert [step.name for step in plan(hgx, DRIVER, gpufleet_allow_reboot=True).later] == ["reboot"]


def test_a_manager_that_died_is_not_started_again_without_a_reset(hgx):
    hgx.machine.fabric_manager("580.82.07", "failed")
    planned = plan(hgx, DRIVER)
    assert (planned.now, codes(planned)) == ([], ["fabric_down", "reboot_pending"])
    assert "reboot the node" in ask(hgx.machine, "loaded")["msg"]
    assert ["systemctl", "start", "nvidia-fabricmanager"] not in hgx.machine.commands


def test_a_migration_that_may_yet_undo_does_not_stop_the_manager(hgx):
    hgx.machine.add_process(7, "nv-fabricmanager", service="nvidia-fabricmanager.service", holds="/dev/nvidiactl")
    assert sort_holders(hgx.machine).services == ["nvidia-persistenced"]


def test_no_reboot_into_a_manager_that_stays_off(hgx):
    reboot = {"node_maintenance_state": "rebooted", "gpufleet_allow_reboot": True}
    hgx.machine.fabric_manager("580.82.07", "active", "disabled")
    assert "systemctl enable" in refusal(plan(hgx, ["node_maintenance"], **reboot), "reboot_unsafe")
    hgx.machine.units["nvidia-fabricmanager"] = "LoadState=masked\nActiveState=active"
    planned = plan(hgx, DRIVER)
    assert (planned.now, codes(planned)) == ([], ["next_boot_without_driver"])


def test_a_manager_in_a_container_gets_no_twin_and_is_not_left_behind(hgx):
    lose_manager(hgx)
    hgx.machine.gpus_report(JOINED, JOINED)
    hgx.machine.add_process(7, "nv-fabricmanager")
    planned = plan(hgx, DRIVER)
    assert (planned.now, planned.findings) == ([], [])
    assert "[fabric_manager_mismatch]" in blocker(hgx, "upgrade")


def test_a_change_of_branch_takes_imex_along_or_is_refused_and_names_what_else_is_lost(served):
    served.install("nvidia-imex=580.82.07-1", "libnvidia-encode1=580.82.07-1")
    assert "nvidia-imex cannot follow" in blocker(served, "upgrade", host_driver_branch=590)
    served.nvidia.offer("nvidia-imex", version="590.48.01-1")
    examined = candidate(served, "upgrade", host_driver_branch=590)
    assert (examined.target.install["nvidia-imex"], "nvidia-imex" in examined.target.hold) == ("590.48.01-1", True)
    assert "libnvidia-encode1" in examined.warnings[0].message


def test_site_gives_a_runfiles_b200_the_module_that_a_migration_asks_for(served):
    served.machine.add_switch_bridge()
    served.machine.fabric_manager("580.82.07")
    served.machine.write("/usr/bin/nvidia-uninstall")
    assert steps(plan(served, DRIVER))["files"]["write"][0]["path"] == BRIDGE_AT_BOOT


@pytest.mark.parametrize(("service", "file_state"), [("failed", "enabled"), ("active", "disabled")])
def test_a_manager_that_is_stopped_or_forgotten_at_boot_is_started(hgx, service, file_state):
    hgx.machine.fabric_manager("580.82.07", service, file_state)
    hgx.machine.gpus_report("N/A, N/A", "N/A, N/A")
    assert list(steps(plan(hgx, DRIVER))) == ["load"]


def test_a_gpu_that_failed_to_join_is_named_and_nothing_is_restarted(hgx):
    hgx.machine.gpus_report(JOINED, "Completed, Timeout")
    assert f"{hgx.machine.addresses[1]} (Completed, Timeout)" in refusal(plan(hgx, DRIVER), "fabric_down")


def test_a_vendors_dead_fabric_fails_the_node_and_is_left_alone(hgx):
    hgx.machine.write("/etc/dgx-release")
    hgx.machine.fabric_manager("580.82.07", "failed")
    refusal(plan(hgx, DRIVER), "fabric_down")


def test_the_operators_node_gets_only_the_module_that_its_pod_waits_for(debian):
    debian.machine.add_device(B200)
    debian.machine.add_switch_bridge()
    assert list(steps(plan(debian, DRIVER, gpufleet_driver_owner="operator"))) == ["files", "bridge"]


def test_a_b200_is_not_migrated_to_a_pod_that_would_wait_for_ever(served):
    served.machine.add_switch_bridge()
    assert "ib_umad" in blocker(served, "migrate")
    served.machine.write("/etc/modules-load.d/rdma.conf", "ib-umad\n")
    assert blocker(served, "migrate") == ""


@pytest.mark.parametrize(
    ("pin", "manager"),
    [({}, "nvidia-fabricmanager=580.95.05-1"), ({"host_driver_branch": 570}, "nvidia-fabricmanager-570=570.195.03-1")],
)
def test_an_upgrade_moves_the_manager_with_the_driver(hgx, pin, manager):
    target = candidate(hgx, "upgrade", **pin).target
    name, __, version = manager.partition("=")
    assert (set(target.install.values()) - {"1"}, name in target.install, name in target.hold) == (
        {version},
        True,
        True,
    )


def test_an_upgrade_does_not_outrun_the_manager(ubuntu):
    machine, old = ubuntu.machine, "580.82.07-0ubuntu0.24.04.1"
    machine.add_device(H100)
    machine.add_switch()
    machine.working_driver("580.82.07")
    machine.fabric_manager("580.82.07")
    modules = f"linux-modules-nvidia-580-server-open-{machine.kernel}"
    for name in (modules, "libnvidia-compute-580-server", "nvidia-fabricmanager-580"):
        ubuntu.install(f"{name}={old}")
    ubuntu.versions["nvidia-fabricmanager-580"] = [old]
    assert "[fabric_manager_unavailable]" in blocker(ubuntu, "upgrade", host_driver_source="distribution")
