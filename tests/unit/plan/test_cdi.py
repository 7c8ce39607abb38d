"""Specs come from the lab's nvidia-ctk, which another test compares with the real one."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed, Host
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.cdi_specs import generate_specs
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.installed import TOOLKIT_PACKAGES
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._audit.runtime import spec_faults
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.shell.probed_host import ProbedHost
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.host_steps import HostSteps
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.record import ROLLBACK
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.builder import PlanBuilder
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.toolkit import CDI_UNIT, VOLATILE_SPEC
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import read_settings

from tests.lab import hardware
from tests.lab.layout import FILES
from tests.lab.sim.cdi_spec import HOOK
from tests.lab.sim.formats import as_yaml
from tests.support.machine import A100
from tests.support.planning import TOOLKIT, codes, plan, refusal, steps, with_handler
from tests.support.shell import Bash
from tests.support.simulated_gpus import CONTROL_DEVICES, SimulatedGpus

MIG_QUERY = "nvidia-smi --query-gpu=memory.total,mig.mode.current,mig.mode.pending --format=csv,noheader,nounits"
# The second is how toolkits before 1.18 write YAML: keys sorted, lists not indented.
FORMATS = [as_yaml, yaml.safe_dump, json.dumps]
OPERATORS_TOOLKIT = "/var/log/pods/gpu-operator_nvidia-container-toolkit-daemonset-x_1/0.log"
WORKING = {"loaded": with_handler(), "configured": with_handler()}


class TwoGpus:
    def __init__(self, archive):
        self.archive, self.machine = archive, archive.machine
        self.machine.add_device(A100)
        self.machine.smi_lists("550.163.01")
        self.cards = SimulatedGpus(Path(self.machine.path("/")), hardware.A100, 2)
        self.numbers = dict.fromkeys([*self.cards.devices, *CONTROL_DEVICES], (1, 3))
        self.machine.device_number = self.numbers.get
        for program in (HOOK, "/usr/bin/nvidia-smi"):
            self.machine.write(program)
            os.chmod(self.machine.path(program), 0o755)
        self.install("1.20.0")
        self.generate()

    def install(self, version):
        self.version = version
        for name in TOOLKIT_PACKAGES:
            self.machine.add_package(name, f"{version}-1", "hi")

    def generate(self, dump=as_yaml, change=lambda spec: None):
        spec = self.cards.spec(self.version)
        change(spec)
        self.machine.write(VOLATILE_SPEC, dump(json.loads(json.dumps(spec))))

    def partition(self, *layouts):
        shutil.rmtree(self.machine.path("/proc/driver/nvidia/capabilities"), ignore_errors=True)
        for index, (gpu, profiles) in enumerate(zip(self.cards.gpus, layouts, strict=True)):
            gpu.update(mig_mode=profiles is not None, mig_instances=profiles or [])
            for number, __ in enumerate(profiles or []):
                self.machine.write(f"/proc/driver/nvidia/capabilities/gpu{index}/mig/gi{number}/ci0/access")
        self.machine.answers.update({command: self.cards.run(command) for command in (MIG_QUERY, "nvidia-smi -L")})

    def plan(self, **variables):
        return plan(self.archive, TOOLKIT, **WORKING, **{"container_toolkit_version": self.version, **variables})

    def builder(self):
        return PlanBuilder(observe_node(self.machine, 30), read_settings({}), self.archive)

    def why_stale(self):
        [step] = self.plan().now
        [audited] = spec_faults(self.builder(), SimpleNamespace(toolkit="host"))
        assert (step.details, audited.code) == ([VOLATILE_SPEC], "cdi_spec_stale")
        return step.summary.partition(" (it ")[2].removesuffix(")")


@pytest.fixture
def node(converged):
    return TwoGpus(converged)


@pytest.mark.parametrize("dump", FORMATS)
@pytest.mark.parametrize("version", ["1.17.8", "1.19.1", "1.20.0"])
def test_a_fresh_spec_costs_no_step_and_no_further_call(node, version, dump):
    node.install(version)
    node.generate(dump)
    assert (
        node.plan().now,
        sum(argv[0] == "nvidia-smi" for argv in node.machine.commands),
    ) == ([], 1)


@pytest.mark.parametrize("dump", FORMATS)
def test_a_spec_that_no_longer_describes_the_node_is_generated_again(node, dump):
    node.generate(dump, lambda spec: spec["containerEdits"]["deviceNodes"].pop(0))
    assert node.why_stale() == "lacks CUDA's /dev/nvidia-uvm"
    node.generate(dump, lambda spec: spec.update(devices=spec["devices"][:1]))
    assert node.why_stale() == "describes 1 of 2 GPUs"
    node.generate(dump, lambda spec: spec["containerEdits"]["hooks"][0].update(path="/opt/old/nvidia-cdi-hook"))
    assert node.why_stale() == "names /opt/old/nvidia-cdi-hook, which is gone"
    node.generate(dump)
    node.install("1.17.8")
    assert "disable-device-node-modification" in node.why_stale()
    node.numbers["/dev/nvidia-uvm"] = (509, 3)
    assert node.why_stale() == "has an old device number for /dev/nvidia-uvm"


def test_a_minor_of_zero_is_left_out_of_a_fresh_spec(node):
    node.numbers["/dev/nvidia-uvm"] = (1, 0)
    node.generate(change=lambda spec: spec["containerEdits"]["deviceNodes"][0].pop("minor"))
    assert node.plan().now == []


def test_a_device_file_that_no_gpu_has_is_not_expected(node):
    node.machine.write("/dev/nvidia7")
    assert node.plan().now == []


def test_a_hook_that_its_package_has_lost_is_refused_since_a_new_spec_would_name_it_too(node):
    node.machine.remove(HOOK)
    assert "Reinstall the package nvidia-container-toolkit-base" in refusal(node.plan(), "toolkit_incomplete")


def test_a_brace_in_a_path_does_not_cut_it_down_to_its_directory(node):
    node.generate()
    node.machine.write(VOLATILE_SPEC, f"{node.machine.read(VOLATILE_SPEC)}  - hostPath: /usr/lib/{{gone}}.so\n")
    assert node.why_stale().startswith("names /usr/lib/{gone")


def test_another_toolkit_gets_a_new_spec(node):
    assert list(steps(node.plan(container_toolkit_version="1.19.1"))) == ["install", "hold", "cdi"]


def test_the_probe_reads_device_numbers_as_python_does():
    def numbers(host):
        return [host.device_number(path) for path in ("/dev/null", "/etc/passwd", "/nowhere")]

    assert ProbedHost(Bash()).settle(numbers) == numbers(Host()) == [(1, 3), None, None]


def test_the_spec_waits_for_mig_instances_and_follows_them(node):
    node.machine.remove(VOLATILE_SPEC)
    node.partition([], [])
    planned = node.plan()
    assert (planned.now, codes(planned), node.archive.asked) == ([], ["cdi_spec_deferred"], 0)
    for layouts in [(["3g.20gb"], []), (["3g.20gb", "3g.20gb"], []), (["3g.20gb", "3g.20gb"], None)]:
        node.partition(*layouts)
        assert list(steps(node.plan())) == ["cdi"]
        node.generate()
        assert (node.plan().now, codes(node.plan())) == ([], [])


def test_a_node_that_was_partitioned_after_its_boot_is_not_called_broken(node):
    node.partition(None, [])
    node.generate()
    node.partition(None, ["3g.20gb"])
    assert (spec_faults(node.builder(), SimpleNamespace(toolkit="host")), list(steps(node.plan()))) == ([], ["cdi"])


@pytest.mark.parametrize("layouts", [(None, None), (["3g.20gb"], ["3g.20gb"])])
def test_a_spec_with_mig_instances_that_are_gone_is_generated_again(node, layouts):
    node.partition(["3g.20gb", "3g.20gb"], ["3g.20gb"])
    node.generate()
    node.partition(*layouts)
    assert list(steps(node.plan())) == ["cdi"]
    node.generate()
    assert node.plan().now == []


def test_a_gpu_in_mig_mode_is_not_missed_in_a_spec_beside_the_operators_toolkit(node):
    node.machine.write(OPERATORS_TOOLKIT)
    node.partition(None, [])
    node.generate()
    assert observe_node(node.machine, 30).stale_cdi_specs == {}


@pytest.mark.parametrize("operators_toolkit", [False, True])
@pytest.mark.parametrize(("layout", "done"), [([], "cdi_spec_deferred"), (["3g.20gb"], "generate_cdi")])
def test_a_rollback_leaves_an_old_spec_while_no_gpu_has_a_mig_instance(node, layout, done, operators_toolkit):
    if operators_toolkit:
        node.machine.write(OPERATORS_TOOLKIT)
    node.machine.remove("/usr/bin/nvidia-smi")
    node.partition(layout, [])
    events = []
    host = SimpleNamespace(
        observe=node.builder,
        generate_cdi=lambda __: events.append("generate_cdi"),
        tell=lambda news: events.append(news.code),
    )
    record = SimpleNamespace(direction=ROLLBACK, boot_id="before", cards=2, before=SimpleNamespace(driver_version=None))
    HostSteps(SimpleNamespace(record=record), host, force=False).run("prove")
    assert events == [done]


@pytest.mark.parametrize(("layouts", "rc"), [((None, None), 0), (([], None), 0), (([], ["1g.5gb"]), 0), (([], []), 1)])
def test_the_boot_unit_is_skipped_only_while_nvidia_ctk_would_find_no_device(node, layouts, rc):
    node.partition(*layouts)
    node.machine.write("/bin/nvidia-smi", (FILES / "packages/nvidia-smi").read_text())
    os.chmod(node.machine.path("/bin/nvidia-smi"), 0o755)
    environment = {"PATH": f"{node.machine.path('/bin')}:{os.defpath}", "LAB_ROOT": node.machine.path("")}
    condition = shlex.split(re.search(r"(?m)^ExecCondition=(.*)", CDI_UNIT)[1])
    assert subprocess.run(condition, env=environment, check=False).returncode == rc


def test_cudas_device_file_is_made_without_the_display_module(node):
    """`--load-kernel-modules` also loads nvidia-modeset, which fails on kernels without their video module."""
    machine = node.machine
    machine.remove("/dev/nvidia-uvm")
    machine.answers.update({"modprobe": Completed(0), "nvidia-ctk": Completed(0)})
    machine.commands.clear()
    generate_specs(machine, [])
    in_unit = re.search(r"\|\| \((.*)\)'", CDI_UNIT)[1].split(" && ")
    expected = [["modprobe", "nvidia-uvm"], ["nvidia-ctk", "system", "create-device-nodes", "--control-devices"]]
    assert machine.commands == [command.split() for command in in_unit] == expected
