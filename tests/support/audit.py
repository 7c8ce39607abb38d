"""Audit invented fleets and the lab, and hold every report to the published schema."""

import json
from dataclasses import replace
from pathlib import Path

import jsonschema
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import DaemonSet, Operand, Policy
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._audit.host import Examined
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._audit.surroundings import Surroundings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_json import build_report
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.audit import AuditSettings

from .gpu_reports import hardware
from .handoff import ADOPTED, Fleet

SCHEMA = json.loads((Path(__file__).parents[2] / "meta/audit-report.schema.json").read_text())
GPU_TOLERATION = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}
# Debian's own driver, which the lab has, is past its end of life.
STILL_SUPPORTED = {"gpufleet_advisories": [{"branch": 550, "end_of_life": "2999-01"}]}
SOUND = hardware()
VALIDATOR = "nvidia-operator-validator"
OF_THE_DRIVER = ("gpu_lost", "driver_absent", "driver_not_loaded")
OF_THE_SERVICE = ("cri_disabled", "containerd_config_invalid", "runtime_down")


def checked(report: dict) -> dict:
    jsonschema.validate(report, SCHEMA)
    return report


def codes(entry: dict) -> list[str]:
    return [finding["code"] for finding in entry["findings"]]


def with_faults(member, found):
    """Puts each finding where a real host has it. Returns the Member, and what is left for an audit alone."""
    fault = next((each for each in found.get("driver", []) if each.code in OF_THE_DRIVER), member.driver_fault)
    of_service = [each for each in found.get("runtime", []) if each.code in OF_THE_SERVICE]
    runtime = replace(
        member.runtime,
        is_up=found.pop("runtime_up", member.runtime.is_up),
        nvidia_is_default=found.pop("nvidia_is_default", member.runtime.nvidia_is_default),
        fault=next(iter(of_service), member.runtime.fault),
    )
    found["runtime"] = [each for each in found.get("runtime", []) if each not in of_service]
    return replace(member, driver_fault=fault, runtime=runtime), found


class ServedFleet(Fleet):
    """An operator that serves host drivers."""

    def __init__(self) -> None:
        super().__init__()
        self.examined, self.pods = {}, []
        self.runs("operator", labels={"app.kubernetes.io/version": "v26.7.0"})
        validator = DaemonSet(f"gpu-operator/{VALIDATOR}", {"nvidia.com/gpu.present": "true"}, [GPU_TOLERATION], 1)
        self.change(
            policy=Policy(False, False, "single", False, cdi=True),
            runtime_classes={"nvidia": ""},
            daemon_sets=[validator],
        )

    def change(self, **state) -> None:
        self.state = replace(self.state, **state)

    def serve(self, host, found=(), **facts):
        """`found` is what the host's own examination differs in."""
        node = self.add(host, labels=ADOPTED, **{"hardware": SOUND, **facts})
        self.members[host], found = with_faults(self.members[host], dict(found))
        node.allocatable["nvidia.com/gpu"] = 1
        self.state.operands.append(Operand(node.name, f"gpu-operator/{VALIDATOR}-{host}", VALIDATOR, True, ""))
        healthy = Examined(self.members[host], "1 x A100-PCIE-40GB", "packages", "1.20.0-1", [], [], None, [])
        self.examined[host] = replace(healthy, **found)
        return node

    def report(self, query=None, with_cluster=True, unread=None, inventory=None, previous=None, day=9) -> dict:
        """`unread` is why the cluster could not be read."""
        cluster = unread or (Surroundings(self.state, self.pods) if with_cluster else None)
        selection = AuditSettings(query=query).selection()
        return checked(
            build_report(self.examined, cluster, selection, f"2027-01-{day:02}T05:00:00+00:00", inventory, previous)
        )
