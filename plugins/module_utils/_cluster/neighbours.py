"""Other controllers that drain, reboot or uncordon a Node."""

from __future__ import annotations

from .._common.redact import redact
from . import kured
from .kubectl import Kubectl
from .marks import DEPLOY
from .upgrade_marks import STATE

_KURED_AT_WORK = "weave.works/kured-reboot-in-progress"
NVSENTINEL = "dgxc.nvidia.com/nvsentinel-state"
# The operator never returns to a failed upgrade, and our work may be what repairs it.
_OPERATOR_AT_REST = ("", "upgrade-done", "upgrade-failed")


def neighbour_at_work(kubectl: Kubectl, name: str) -> str | None:
    """Who is, in words."""
    metadata = kubectl.get("node", name)["metadata"]
    labels = metadata.get("labels", {})
    if state := labels.get(NVSENTINEL):
        return f"NVSentinel is working on Node {name} ({redact(state)})"
    is_upgraded = labels.get(f"{DEPLOY}driver") == "true" and labels.get("nvidia.com/gpu-driver-upgrade.skip") != "true"
    if is_upgraded and labels.get(STATE, "") not in _OPERATOR_AT_REST:
        return f"the GPU Operator is upgrading Node {name} ({labels[STATE]})"
    locks = kured.daemon_sets(kubectl)
    if _KURED_AT_WORK in metadata.get("annotations", {}) or any(name in kured.holders(each) for each in locks):
        return f"kured is rebooting Node {name}"
    return None
