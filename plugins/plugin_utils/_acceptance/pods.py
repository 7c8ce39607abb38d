"""The pods of the levels. Each has all of a node's GPUs to itself."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...module_utils._cluster import marks
from ...module_utils._cluster.snapshot import Cluster
from ...module_utils._cluster.trial_pods import KEEPS_LOG, Outcome
from ...module_utils._common.codes.handoff import GPUS_BUSY
from ...module_utils._common.findings import Finding
from .._handoff import labels
from .._handoff.trial import Run, add_gpu_pod, bandwidth_image, denial, diagnostics_image
from .._settings.handoff import StackSettings
from . import bandwidth, diagnostics
from .verdict import BANDWIDTH, DIAGNOSTICS, Applicant, quoted, unchecked

IN_USE = 75
# The allocator knows nothing of a process on the host, whose memory the tests would take. A container cannot see
# that process, but it sees the memory: an idle GPU uses a few MiB, and CUDA's context alone some hundreds.
UNLESS_IN_USE = f"""
for used in $(nvidia-smi --query-gpu=memory.used --format=csv,noheader,nounits); do
    [ "$used" -gt 256 ] 2>/dev/null && echo "A process holds $used MiB of a GPU's memory." && exit {IN_USE}
done
exec "$@"
"""
# Both images are made for root, and DCGM writes into its working directory. The baseline Pod Security level allows it.
_AS_ROOT = {"runAsUser": 0, "allowPrivilegeEscalation": False}


def obstacle(applicant: Applicant) -> Finding | None:
    """Why no pod can have all of this node's GPUs, whole."""
    node, details = applicant.node, applicant.member.details
    sharing = labels.sharing_of(node)
    remedy = "Verify the node before it gets that, or set operator_handoff_verify_level to pod for this host."
    if details and any(gpu.mig_mode for gpu in details.gpus):
        return unchecked(DIAGNOSTICS, "The tests need whole GPUs, and the node has MIG turned on.", remedy)
    if (sharing and sharing.kind == "mps") or node.labels.get("nvidia.com/mps.capable") == "true":
        return unchecked(DIAGNOSTICS, "The tests need whole GPUs, and the node has MPS turned on.", remedy)
    if marks.is_out_of_service(node.annotations):
        cause = "A migration or an upgrade has the node, and could not unload a driver that the tests hold."
        return unchecked(DIAGNOSTICS, cause, "Run again when that has ended.")
    return None


def add_pod(run: Run, key: str, level: str, applicant: Applicant, cluster: Cluster, stack: StackSettings) -> None:
    gpus, desired = applicant.gpus, applicant.desired
    if level == BANDWIDTH:
        image, command, variables = bandwidth_image(stack, desired), bandwidth.command(gpus), bandwidth.ENVIRONMENT
    else:
        image, command, variables = diagnostics_image(stack, desired), list(diagnostics.COMMAND), {}
    container = {
        "name": level,
        "image": image[1],
        # NVIDIA's PyTorch image chooses its CUDA libraries in a file that only bash reads.
        "command": ["bash", "-c", UNLESS_IN_USE, level, *command],
        "env": [{"name": name, "value": value} for name, value in variables.items()],
        # Without limits, a LimitRange would fill in small ones, which slow the test down or kill it.
        "resources": {
            "requests": {"cpu": "100m", "memory": "256Mi"},
            "limits": {"cpu": str(2 * gpus), "memory": f"{4 + 2 * gpus}Gi"},
        },
        "securityContext": _AS_ROOT,
        # NCCL needs more than the runtime's 64 MiB.
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
    }
    volumes = [{"name": "shm", "emptyDir": {"medium": "Memory"}}]
    pod = add_gpu_pod(run, key, container, applicant.node, cluster, stack, all_gpus=gpus, volumes=volumes)
    pod["metadata"]["annotations"][KEEPS_LOG] = "true"


def in_use(level: str, cause: str) -> Finding:
    return GPUS_BUSY.finding(
        f"Level {level} is not checked, because it needs all of the node's GPUs. {cause}",
        "Cordon the node, let its GPU jobs end, and run again.",
    )


def without_result(level: str, outcome: Outcome | None, namespace: str) -> Finding:
    """Of a pod whose log holds none."""
    if outcome is None:
        return unchecked(level, "Something deleted its pod.", "Run again.")
    if outcome.result == "denied":
        alternative = "set operator_handoff_verify_namespace to one that lets a pod run as root"
        return denial(outcome, f"the pod of level {level}", namespace, alternative)
    if outcome.result == "busy":
        return in_use(level, outcome.detail)
    ending = _ending(outcome.log.splitlines())
    if outcome.exit_code == IN_USE:
        return in_use(level, ending)
    cause = f"Its pod gave no result. {outcome.detail} {ending and f'Its log ends: {ending}'}"
    return unchecked(level, " ".join(cause.split()), _REMEDIES[level])


def _ending(lines: Sequence[str]) -> str:
    said = [line for line in lines if line.strip("# \t")]
    return quoted(" ".join(said[-3:])) if said else ""


_REMEDIES: Mapping[str, str] = {
    DIAGNOSTICS: "Check operator_handoff_verify_diagnostics_image and operator_handoff_verify_level_timeout.",
    BANDWIDTH: "Check operator_handoff_verify_bandwidth_image, whose CUDA the driver must support, "
    "and operator_handoff_verify_level_timeout. If other nodes pass, look at this one's NVLinks and kernel log.",
}
