"""A world for playbook patch. The package managers' plan, which has tests of its own, is given."""

from dataclasses import asdict

from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import PATCH
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.preview import Change
from ansible_collections.gpufleet.nvidia.plugins.module_utils._patch.steps import Startup
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._operations import patch
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._patch.plan import Patch

from .faulty_world import FaultyWorld
from .machine import KERNEL

PLAIN_UPDATE = Patch(KERNEL, [Change("lsof", "1", "2")])


class PatchWorld(FaultyWorld):
    def __init__(self, monkeypatch, folder) -> None:
        super().__init__(monkeypatch, folder)
        # For every host, the best first.
        self.patches = [PLAIN_UPDATE]
        self.has_headers = True
        monkeypatch.setattr(patch, "plan_patch", lambda *__: self.patches)

    def operate(self, host, operation, arguments):
        if operation == "read_startup":
            return {"startup": asdict(Startup())}
        if operation == "preflight":
            found = super().operate(host, operation, arguments)["preflight"]
            return {"preflight": {**found, "headers_offered": self.has_headers}}
        if operation == "update":
            self._require(host, operation, is_locked=True, is_drained=True)
        elif operation == "end_patch":
            self.shell(host, "remove", PATCH)
        elif operation not in ("save_patch", "begin_patch"):
            return super().operate(host, operation, arguments)
        return {"waited": 0}
