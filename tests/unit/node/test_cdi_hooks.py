"""The hooks that CDI specs name, on an invented machine, and the script that stands in for the operator's."""

import json
import os
import subprocess

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.driver_source import DriverSource
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.hook_setup import HookSetup
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.cdi_hooks import forwarding_script, observe_hooks
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._audit.runtime import spec_faults
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.cdi_hook import Hook, daemon_set
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.hook_faults import hook_fault
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.member import describe_member
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.proof import prove
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.builder import PlanBuilder
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.handoff import read_handoff_settings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import read_settings

from tests.support.audit import ServedFleet
from tests.support.planning import Archive

HOOK, CTK = "/usr/local/nvidia/toolkit/nvidia-cdi-hook", "/usr/bin/nvidia-ctk"
SPEC = "/var/run/cdi/k8s.device-plugin.nvidia.com-gpu.json"


def plugin_names(machine, hook):
    edits = {"hooks": [{"hookName": "createContainer", "path": hook, "args": ["nvidia-cdi-hook", "update-ldcache"]}]}
    machine.write(SPEC, json.dumps({"kind": "k8s.device-plugin.nvidia.com/gpu", "containerEdits": edits}))


def install(machine, path, text="program", mode=0o755):
    machine.write(path, text)
    os.chmod(machine.path(path), mode)


def missing(machine):
    return observe_hooks(machine, immutable=False).missing


def test_a_hook_counts_as_missing_until_it_could_run(machine):
    plugin_names(machine, HOOK)
    assert missing(machine) == {SPEC: HOOK}
    install(machine, HOOK, forwarding_script(), 0o644)
    assert missing(machine) == {SPEC: HOOK}
    install(machine, HOOK, forwarding_script())
    assert missing(machine) == {SPEC: CTK}
    install(machine, CTK)
    assert missing(machine) == {}


def test_the_mig_managers_yaml_is_read_too(machine):
    spec = "/var/run/cdi/management.nvidia.com-gpu.yaml"
    machine.write(spec, f"hooks:\n  - hookName: createContainer\n    path: {HOOK}\nmounts:\n  - hostPath: {CTK}\n")
    assert missing(machine) == {spec: HOOK}


def test_audit_and_verify_name_the_plugins_missing_hook(machine):
    machine.write("/usr/bin/nvidia-container-runtime")
    plugin_names(machine, HOOK)
    builder, (stack, desired, verify) = (
        PlanBuilder(observe_node(machine, 30), read_settings({}), Archive(machine)),
        read_handoff_settings({}),
    )
    member = describe_member(builder, stack, desired)
    (audited,) = spec_faults(builder, member)
    assert (audited.code, HOOK in audited.message, "nvidia.site" in audited.remedy) == ("cdi_hook_missing", True, True)
    fleet = ServedFleet()
    fleet.serve("a", hook_fault=member.hook_fault)
    assert prove(fleet.members, fleet, stack, verify, run_pods=False) == {"a": audited}


@pytest.mark.parametrize(
    ("hook", "host_toolkit", "words"),
    [(HOOK, False, "toolkit pod"), (CTK, True, "Reinstall"), (CTK, False, "NVIDIA_CDI_HOOK_PATH")],
)
def test_the_remedy_names_who_can_bring_the_hook_back(machine, hook, host_toolkit, words):
    plugin_names(machine, hook)
    assert words in hook_fault(observe_node(machine, 30), host_toolkit=host_toolkit).remedy


def test_usr_local_is_read_only_unless_it_leads_elsewhere(machine):
    machine.write("/proc/mounts", "/dev/a / ext4 rw 0 0\n/dev/b /usr erofs rw 0 0\nsysext /usr overlay ro,nodev 0 0\n")
    assert observe_hooks(machine, immutable=True).read_only
    machine.link("/usr/local", "../var/usrlocal")
    assert not observe_hooks(machine, immutable=True).read_only


@pytest.fixture
def run_installer(tmp_path):
    """The DaemonSet's own command, with a directory of the test's in place of its mount."""

    def run(ctk):
        hook = Hook("x", HookSetup(overrides={"NVIDIA_CTK_PATH": str(ctk)}), DriverSource())
        (container,) = daemon_set(hook)["spec"]["template"]["spec"]["initContainers"]
        mount = container["volumeMounts"][0]["mountPath"]
        variables = {each["name"]: each["value"] for each in container["env"]}
        command = [word.replace(mount, str(tmp_path)) for word in container["command"]]
        subprocess.run(command, env={"PATH": os.environ["PATH"], **variables}, check=True)
        return tmp_path / "toolkit/nvidia-cdi-hook"

    return run


def test_the_script_passes_each_hook_to_the_hosts_nvidia_ctk(run_installer, tmp_path):
    ctk = tmp_path / "a b" / "nvidia-ctk"
    ctk.parent.mkdir()
    ctk.write_text('#!/bin/sh\nprintf "%s|" "$@"; read -r state; echo "$state"\n')
    ctk.chmod(0o755)
    run_installer("/an/earlier/nvidia-ctk")
    ran = subprocess.run(
        [run_installer(ctk), "update-ldcache", "--folder", "x y"],
        input=b"{}\n",
        env={},
        capture_output=True,
        check=True,
    )
    assert ran.stdout == b"hook|update-ldcache|--folder|x y|{}\n"


def test_the_operators_own_hook_stays(run_installer, tmp_path):
    theirs = tmp_path / "toolkit/nvidia-cdi-hook"
    theirs.parent.mkdir()
    theirs.write_text("the operator's")
    theirs.chmod(0o755)
    assert run_installer(CTK).read_text() == "the operator's"
