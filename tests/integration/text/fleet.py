"""Invented hosts with a template in every text that they are free to choose. A host's name says what else it has.

The modules that only read, and those of the cluster, are the real ones. All others, and the shell's changes, are
noted and not run.
"""

import base64
import importlib
import json
import shlex
import tempfile
from dataclasses import asdict
from pathlib import Path

from ansible.errors import AnsibleConnectionFailure
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import (
    CDI_UNIT_LINK,
    KNOWN_GPUS,
    MODULES_AT_BOOT,
    OPTIONS_CHANGED,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node import reply
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.installed import TOOLKIT_PACKAGES
from ansible_collections.gpufleet.nvidia.plugins.module_utils._swap.holders import sort_holders
from ansible_collections.gpufleet.nvidia.plugins.module_utils._swap.preflight import Preflight
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients import kubectl_host
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.shell import fallback
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.runtimes.k0s import k0s_drop_in
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.toolkit import CDI_UNIT

from tests.support.machine import A100, KERNEL, Machine
from tests.support.planning import Archive
from tests.support.runtimes import K0S_FILE, NVIDIA, run_k0s
from tests.support.shell import ProbedMachine
from tests.support.sysext import OPEN_595, SysextNode

from .cluster import TEXT, InventedCluster

_DRIVER = ("nvidia-open-kernel-dkms", "nvidia-smi", "libcuda1")
_CANNED = {
    "stat": {"stat": {"exists": False}},
    "private_packages": {"waited": 0},
    "private_driver": {"waited": 0},
    "private_runtime": {"waited": 0},
}


def _machine(root: Path, host: str) -> Machine:
    sysext = SysextNode(root) if host == "nopython" else None
    machine = sysext.machine if sysext else Machine(root)
    machine.as_root = lambda: True
    machine.write("/proc/sys/kernel/random/boot_id", f"boot-{host}")
    machine.write("/etc/machine-id", TEXT)
    if host == "cardless":
        machine.write(KNOWN_GPUS, json.dumps({"version": 1, "machine_id": TEXT, "gpus": [TEXT]}))
        return machine
    machine.add_device(A100)
    run_k0s(machine, nvidia=NVIDIA)
    machine.write(K0S_FILE, k0s_drop_in(2).text)
    if sysext:
        machine.write(KNOWN_GPUS, json.dumps({"version": 1, "machine_id": TEXT, "gpus": ["0000:17:00.0"]}))
        sysext.enable(OPEN_595)
        sysext.stage(OPEN_595)
        sysext.merge(OPEN_595)
        sysext.activate_toolkit()
    else:
        _install_packages(machine, "ii" if host == "unheld" else "hi")
    smi = machine.answers["nvidia-smi"]
    machine.answers["nvidia-smi"] = Completed(0, smi.stdout.replace("Invented GPU", TEXT))
    machine.write(f"/etc/cdi/{TEXT if host == 'stale' else 'nvidia'}.yaml", _cdi_spec(host))
    if host == "busy":
        machine.add_process(4242, TEXT, holds="/dev/nvidia0")
    if host.startswith("rebooting"):
        machine.write(OPTIONS_CHANGED)
    return machine


def _cdi_spec(host: str) -> str:
    return "kind: nvidia.com/gpu\n" + ("hostPath: /gone\n" if host == "stale" else "")


def _install_packages(machine: Machine, status: str) -> None:
    machine.working_driver()
    for names, version in ((_DRIVER, "550.163.01-2"), (TOOLKIT_PACKAGES, "1.19.1-1")):
        for name in names:
            machine.add_package(name, version, status)
    machine.write(NVIDIA)
    machine.write("/etc/modprobe.d/nvidia-blacklists-nouveau.conf", "blacklist nouveau\n")
    machine.write(MODULES_AT_BOOT, "# Managed by gpufleet.nvidia.\nnvidia\nnvidia-uvm\n")
    machine.write(CDI_UNIT_LINK, CDI_UNIT)
    machine.write(f"/lib/modules/{KERNEL}/build/Makefile")


class _Ended(BaseException):
    pass


def _run_module(name: str, arguments: dict, check_mode: bool, host) -> dict:
    class Module:
        def __init__(self, argument_spec, **__):
            checked = ArgumentSpecValidator(argument_spec).validate(arguments)
            assert not checked.error_messages, checked.error_messages
            self.params, self.check_mode = checked.validated_parameters, check_mode

        def exit_json(self, **result):
            raise _Ended(result)

        def fail_json(self, **result):
            raise _Ended({**result, "failed": True})

    module = importlib.import_module(f"ansible_collections.gpufleet.nvidia.plugins.modules.{name}")
    module.AnsibleModule, module.Host = Module, lambda: host
    try:
        module.main()
    except _Ended as ended:
        return ended.args[0]
    raise AssertionError(f"{name} gave no result")


def _raise(fault: str | None) -> None:
    if fault == "unreachable":
        raise AnsibleConnectionFailure(f"Failed to connect to the host via ssh: Welcome to {TEXT}")
    if fault == "exception":
        float(TEXT)


class InventedFleet:
    def __init__(self, folder: Path) -> None:
        self._folder, self._faults = folder, json.loads((folder / "faults.json").read_text())
        hosts = list(json.loads((folder / "hosts.json").read_text())["all"]["hosts"])
        self._machines = {host: _machine(Path(tempfile.mkdtemp(dir=folder)), host) for host in hosts}
        self._cluster = InventedCluster(folder, hosts, self._faults.get("cluster"))
        fallback.ProbedHost = lambda __: self._probed("nopython")
        kubectl_host.Host = self._on_controller

    def answer(self, host: str, module: str, arguments: dict, check_mode: bool, become: bool) -> dict:
        arguments.pop("sources", None)  # The collection's own code.
        self._note(host=host, module=module, arguments=arguments, become=become)
        fault = self._faults.get(host) or self._faults.get(arguments.get("argv", [module])[0])
        _raise(fault)
        if fault == "failure":
            return {"failed": True, "msg": f"It said {TEXT}", "stdout": TEXT, "stderr": TEXT, "rc": 1}
        if module == "private_cluster":
            return _run_module(module, arguments, check_mode, self._cluster)
        return self._on_node(host, module, arguments)

    def shell(self, host: str, script: str) -> str:
        """Every operation of change.sh succeeds without a word."""
        _raise(self._faults.get(host))
        operations = [shlex.split(line)[1:] for line in script.splitlines() if line.startswith("attempt ")]
        for words in operations:
            self._note(host=host, module="shell", arguments={"words": words})
        statuses = b"0\0\0" * len(operations)
        return f"gpufleet<{base64.b64encode(statuses).decode()}>gpufleet"

    def receive(self, file: str) -> None:
        self._note(module="transfer", arguments={"content": Path(file).read_text()})

    def _on_controller(self) -> InventedCluster:
        """For a worker that runs kubectl and helm itself, and so as the user who started Ansible."""
        self._cluster.witness = lambda argv: self._note(
            host="localhost", module=argv[0], arguments={"argv": argv}, become=False
        )
        return self._cluster

    def _on_node(self, host: str, module: str, arguments: dict) -> dict:
        machine = self._machines.get(host)
        if host == "nopython":
            return {"failed": True, "rc": 127, "msg": "", "module_stderr": f"{TEXT}: python3: not found"}
        if module == "private_plan":
            reply.Host = lambda: machine
            return reply.node_reply(arguments["timeout"], arguments["details"])
        if module.startswith("nvidia_"):
            return _run_module(module, arguments, True, machine)
        if arguments.get("operation") == "preview":
            return {"preview": asdict(Archive(machine).packages(**arguments["arguments"]))}
        if arguments.get("operation") == "preflight":
            return {"preflight": asdict(Preflight([], [], True, False, sort_holders(machine)))}
        return {"changed": True, **_CANNED.get(module, {})}

    def _probed(self, host: str) -> ProbedMachine:
        probed = ProbedMachine(self._machines[host])
        probed.as_root, probed.grpc = self._machines[host].as_root, self._machines[host].grpc
        return probed

    def _note(self, **call) -> None:
        with (self._folder / "calls").open("a") as calls:
            calls.write(f"{json.dumps(call)}\n")
