"""An invented Debian host, whose files are real and whose packages are three sets."""

import json
from contextlib import contextmanager
from dataclasses import asdict, replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._containerd.effective import ContainerdConfig
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.backend import Inventory
from ansible_collections.gpufleet.nvidia.plugins.module_utils._retire import ledger, removal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.cri import CriStatus
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.detect import Runtime
from ansible_collections.gpufleet.nvidia.plugins.modules import private_packages
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.builder import PlanBuilder
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._retire.host import plan_removal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import read_settings

from tests.support.machine import Machine
from tests.support.planning import CONFIG, Archive
from tests.unit.files.stand_in_module import StandInModule


class Prepared(Machine):
    """Also stands where its package manager's backend does."""

    def __init__(self, root) -> None:
        super().__init__(root)
        self.installed, self.held, self.automatic = {"bash"}, set(), set()
        self.module, self.archive = StandInModule(), Archive(self)
        # What its runtime has loaded, if it has one.
        self.loaded = None
        self.answers |= dict.fromkeys(("update-initramfs", "depmod", "true"), Completed(0))

    def inventory(self) -> Inventory:
        return Inventory(set(self.installed), self.held & self.installed, self.automatic & self.installed)

    def apply(self, transaction) -> None:
        self.installed -= set(transaction.remove or ())
        self.held -= {*transaction.unhold, *(transaction.remove or ())}
        self.automatic |= set(transaction.automatic)

    def operate(self, operation: str, add=(), remove=(), hold=()) -> None:
        """One of the module's operations, noted as it is, whose work is only this."""

        def work(*__):
            self.installed = self.installed - set(remove) | set(add)
            self.held = self.held - set(remove) | set(hold)

        noting = private_packages.OPERATIONS[operation].work
        noting.func(*noting.args[:-1], work, self.module, self)

    @contextmanager
    def editing(self, *paths: str):
        ledger.begin_change(self.module, self, paths, of_runtime=True)
        yield
        ledger.end_change(self.module, self)

    def traces(self) -> removal.Traces:
        return removal.Traces(**json.loads(json.dumps(removal.read_traces(self.module, self)["traces"])))

    def plan(self):
        self.packages = {name: ("hi" if name in self.held else "ii", "1", "") for name in self.installed}
        node = observe_node(self, 30)
        if self.loaded:
            config = ContainerdConfig("1.7.24", 2, "", False, self.loaded, [])
            cri = CriStatus(77, True, "", self.loaded)
            node = replace(node, runtime=Runtime("containerd", "", cri, "containerd", "c", self.path(CONFIG), config))
        return plan_removal(PlanBuilder(node, read_settings({}), self.archive), self.traces())

    def retire(self):
        planned = self.plan()
        for step, work in (("packages", removal.remove_packages), ("files", removal.remove_files)):
            if arguments := asdict(planned)["steps"].get(step):
                work(self.module, self, **{**arguments, **({"initramfs": ["true"]} if step == "files" else {})})
        return planned


@pytest.fixture
def new_host(tmp_path, monkeypatch):
    for module in (ledger, removal):
        monkeypatch.setattr(module, "backend_of", lambda __, host: host)
    monkeypatch.setattr("os.fsync", lambda __: None)
    return lambda name: Prepared(tmp_path / name)


@pytest.fixture
def host(new_host):
    return new_host("host")
