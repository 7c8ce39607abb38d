"""A world whose invented GPUs have faults, each of which a reset, a reboot or nothing ends."""

import json
from dataclasses import asdict, dataclass
from functools import cache

from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.shell.probed_host import ProbedHost
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._repair.evidence import Evidence
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._repair.record import ANNOTATION

from . import gpu_reports, rollout
from .api_server import GPU
from .model_host import ModelHost

_REPORTS = {None: {}, "pending": gpu_reports.REMAP_PENDING, "failed": gpu_reports.REMAP_FAILED}


@cache
def _readings(fault):
    return json.loads(json.dumps(asdict(gpu_reports.readings(_REPORTS[fault], {}))))


@dataclass
class FaultyHost(ModelHost):
    # Of its first GPU: a row's remapping is `pending`, or has `failed`.
    fault: str | None = None
    ended_by: tuple[str, ...] = ("reset", "reboot")
    resets: int = 0
    # Whether its device plugin offers one GPU too few.
    withholds: bool = False

    def facts(self) -> dict:
        return {**super().facts(), "hardware_readings": _readings(self.fault)}


class FaultyWorld(rollout.World):
    def __init__(self, monkeypatch, folder) -> None:
        super().__init__(monkeypatch, folder)
        self.evidence = folder / "evidence"
        monkeypatch.setattr(rollout, "ModelHost", FaultyHost)
        monkeypatch.setattr(ProbedHost, "settle", lambda *__: Evidence({"kernel.log": b"Invented.\n"}, []))

    def repair(self, hosts=None, **variables):
        return self.run("repair", hosts, **variables)

    def run(self, operation, hosts=None, **variables):
        return super().run(operation, hosts, **{"node_repair_evidence_dir": str(self.evidence), **variables})

    def repair_record(self, name: str) -> dict:
        return json.loads(self.annotations(name).get(ANNOTATION, "{}"))

    def operate(self, host, operation, arguments):
        if operation != "reset_gpus":
            return super().operate(host, operation, arguments)
        self._require(host, "reset", is_locked=True, is_drained=True)
        if any("device-plugin" in each["metadata"]["name"] for each in self.api.pods_on(host.name)):
            return {"error": "In use by another client"}
        host.resets, host.fault = host.resets + 1, None if "reset" in host.ended_by else host.fault
        self._changed()
        return {"error": None}

    def _reboot(self, host) -> None:
        if "reboot" in host.ended_by:
            host.fault, host.withholds = None, False
        super()._reboot(host)

    def _reconcile(self) -> None:
        super()._reconcile()
        for name in (name for name, host in self.hosts.items() if host.withholds and self.node(name)):
            offered = self.node(name)["status"]["allocatable"]
            offered[GPU] = str(min(1, int(offered[GPU])))
