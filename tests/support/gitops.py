"""An invented fleet whose files a GitOps controller applies."""

import yaml
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.codes.handoff import RIGHTS_MISSING
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.value_tree import get

from .running_operator import OperatedFleet


class SyncedFleet(OperatedFleet):
    def __init__(self) -> None:
        super().__init__()
        self.config_maps: dict[str, dict] = {}
        self.may_write = True

    def files(self, failed=(), **variables):
        return self.plan(failed, **{"delivery": "files", "output_dir": "/out", **variables})

    def sync(self, plan) -> None:
        self.version, self.values = "v26.7.0", yaml.safe_load(plan.files["values.yaml"])
        self.objects = list(yaml.safe_load_all(plan.files["objects.yaml"]))
        self.configure()
        configs = (get(self.values, f"{section}.config", {}) for section in ("migManager", "devicePlugin"))
        self.config_maps = {each["name"]: each["data"] for each in configs if each}

    def converge(self, **variables):
        """Returns the plan that has nothing left to do."""
        self.sync(self.files(**variables))
        plan = self.files(**variables)
        self.apply(plan)
        self.apply(plan, node_work=True)
        return self.files(**variables)

    def config_map(self, namespace, name):
        return self.config_maps.get(name, {})

    def require_rights(self, rights):
        if not self.may_write:
            raise RIGHTS_MISSING.refusal("The account may not: patch nodes.", "Grant that.")
