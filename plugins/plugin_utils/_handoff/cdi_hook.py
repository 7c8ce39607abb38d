"""Keep GPU pods starting on nodes with their own toolkit while the operator's toolkit is on.

The operator then gives the device plugin and the MIG manager of every node one path for the CDI hook, in the directory
that only its toolkit pod fills (transformDevicePluginCtrForCDI in controllers/object_controls.go). A DaemonSet puts a
script there on the other nodes. It also reaches those that are outside the run, down at the moment, or yet to join.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ...module_utils._cluster import marks, snapshot
from ...module_utils._cluster.driver_source import DriverSetup, DriverSource
from ...module_utils._cluster.hook_setup import HOOK_VARIABLE, HookSetup
from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._common.codes import cdi_hook as codes
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.value_tree import get
from ...module_utils._node.cdi_hooks import OPERATORS_HOOK, forwarding_script
from .._charts.catalogue import numbers
from .._charts.defaults import operator_images
from .._charts.wanted import DEVICE_PLUGIN, OPERATOR
from . import labels
from .decide import Decision
from .hook_faults import ANOTHER_DIRECTORY
from .member import HOST, Placed, hosts_of
from .waiting import Waiter

NAME = "gpufleet-cdi-hook"
PLUGIN, TOOLKIT = f"{labels.DEPLOY}device-plugin", f"{labels.DEPLOY}container-toolkit"
_MOUNT = "/install-dir"
# A working hook of somebody else's stays.
_INSTALL = f"""set -eu
hook={_MOUNT}/{OPERATORS_HOOK}
if [ -x "$hook" ] && [ -s "$hook" ] && ! grep -q 'Managed by gpufleet' "$hook"; then exit 0; fi
umask 022
mkdir -p "${{hook%/*}}"
printf %s "$SCRIPT" >"$hook.new"
chmod 755 "$hook.new"
mv -f "$hook.new" "$hook"
"""
_IDLE = "trap exit TERM; while :; do sleep 86400 & wait; done"
_HOPELESS = re.compile(r"(?i)read-only file system|ImagePullBackOff|InvalidImageName|CrashLoopBackOff")


@dataclass(frozen=True)
class Hook:
    namespace: str
    setup: HookSetup
    # The validator's, which has a shell and is on every node that runs the plugin.
    image: DriverSource

    @property
    def path(self) -> str:
        return self.setup.operators_hook


def hook_of(setup: DriverSetup, namespace: str) -> Hook | None:
    """None where users have named a hook of their own, which then does not change with the toolkit."""
    return (
        Hook(namespace, setup.hook, setup.validator) if setup.hook.plugins_hook == setup.hook.operators_hook else None
    )


def running_hook(cluster: Cluster, setup: DriverSetup | None = None) -> Hook | None:
    """With `setup`, as it will be once those values have turned the toolkit on."""
    policy = cluster.policy
    namespace = next((each.namespace for each in cluster.components if each.role == snapshot.OPERATOR), None)
    if not (policy and namespace and policy.cdi and (setup or policy.toolkit)):
        return None
    return hook_of(setup or policy.setup, namespace)


def handoff_hook(decision: Decision, cluster: Cluster) -> Hook | None:
    """A DaemonSet that is there stays for as long as the toolkit is on: it costs nothing while it has no node."""
    wanted, values = decision.wanted, decision.rendered.values
    if (wanted.stack, wanted.allocator) != (OPERATOR, DEVICE_PLUGIN) or not get(values, "toolkit.enabled"):
        return None
    # Until it is migrated, a node of the standalone plugin has none of the operator's pods.
    served = (placed for placed in decision.fleet if marks.STANDALONE not in placed.node.labels)
    keeping = [placed for placed in served if placed.member.runs_containers and placed.member.toolkit == HOST]
    if not (keeping or is_deployed(cluster) or any(keeps_own_toolkit(node.labels) for node in cluster.nodes)):
        return None
    validator = DriverSource.of(operator_images(numbers(wanted.chart_version))["validator"])
    hook = hook_of(DriverSetup(validator=validator).updated(values), wanted.namespace)
    if hook:
        refuse_read_only(hook, keeping)
    return hook


def keeps_own_toolkit(node_labels: Mapping[str, str | None]) -> bool:
    return node_labels.get(TOOLKIT) in labels.OFF


def is_deployed(cluster: Cluster) -> bool:
    return any(each.name.endswith(f"/{NAME}") for each in cluster.daemon_sets)


def refuse_read_only(hook: Hook, keeping: Iterable[Placed]) -> None:
    if hook.path.startswith("/usr/local/") and (stuck := [each for each in keeping if each.member.read_only_usr_local]):
        raise codes.CDI_HOOK_UNAVAILABLE.refusal(
            f"With the operator's toolkit on, GPU pods need {hook.path} on every node, "
            f"and {hosts_of(stuck)} has a read-only /usr/local.",
            ANOTHER_DIRECTORY,
        )


def identity(namespace: str) -> dict[str, Any]:
    return {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": NAME, "namespace": namespace}}


def rights(hook: Hook) -> list[dict[str, str]]:
    """Those of a server-side apply."""
    place = {"group": "apps", "resource": "daemonsets", "namespace": hook.namespace, "name": NAME}
    return [{"verb": verb, **place} for verb in ("create", "patch")]


def daemon_set(hook: Hook) -> dict[str, Any]:
    """The init container writes the script, so a Ready pod says that it is there."""
    install = {
        **_container("install", hook, _INSTALL, SCRIPT=forwarding_script(hook.setup.hosts_ctk)),
        "volumeMounts": [{"name": "install-dir", "mountPath": _MOUNT}],
    }
    own_toolkit = {"matchExpressions": [{"key": TOOLKIT, "operator": "In", "values": list(labels.OFF)}]}
    pod = {
        "nodeSelector": {PLUGIN: "true"},
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [own_toolkit]}}
        },
        "tolerations": [{"operator": "Exists"}],
        "initContainers": [install],
        "containers": [_container("idle", hook, _IDLE, **{HOOK_VARIABLE: hook.path})],
        # Not the toolkit's own directory, which a rollback and the operator's installer delete.
        "volumes": [{"name": "install-dir", "hostPath": {"path": hook.setup.install_dir, "type": "DirectoryOrCreate"}}],
        # SELinux lets no other container type write to the host's directories.
        "securityContext": {"runAsUser": 0, "seLinuxOptions": {"type": "spc_t"}},
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 1,
        "imagePullSecrets": [{"name": name} for name in hook.image.pull_secrets],
    }
    return {
        **identity(hook.namespace),
        "spec": {
            "selector": {"matchLabels": {"app": NAME}},
            "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "100%"}},
            "template": {"metadata": {"labels": {"app": NAME}}, "spec": pod},
        },
    }


def unprovided(hook: Hook, cluster: Cluster, node: KubeNode) -> Finding | None:
    """A Node that is down gets the script when it is back."""
    if not (node.ready and node.labels.get(PLUGIN) == "true" and keeps_own_toolkit(node.labels)):
        return None
    pods = [each for each in cluster.operands_on(node.name) if (each.app, each.cdi_hook) == (NAME, hook.path)]
    if any(pod.ready for pod in pods):
        return None
    trouble = f"Pod {pods[0].name} is not Ready. {pods[0].trouble}" if pods else f"DaemonSet {NAME} has no pod there."
    return codes.CDI_HOOK_UNAVAILABLE.finding(
        f"Node {node.name} keeps its own toolkit, and its GPU pods will need {hook.path}. {trouble}".rstrip(),
        f"Read that pod's log and `kubectl describe -n {hook.namespace} daemonset/{NAME}`. "
        f"Is {hook.setup.install_dir} read-only there? {ANOTHER_DIRECTORY}",
    )


def await_hook(hook: Hook, before: Cluster, waiter: Waiter) -> None:
    """Before the values change. Where the plugin already has this path and the DaemonSet, waiting protects nothing."""
    live = running_hook(before)
    if live and live.path == hook.path and is_deployed(before):
        return

    def faults(cluster: Cluster) -> list[Finding]:
        found = list(filter(None, (unprovided(hook, cluster, node) for node in cluster.nodes)))
        if hopeless := [each for each in found if _HOPELESS.search(each.message)]:
            raise Refusal(*hopeless)
        return found

    if left := waiter.until_none(faults):
        raise Refusal(*left)


def _container(name: str, hook: Hook, script: str, **variables: str) -> dict[str, Any]:
    # The image asks for all GPUs, which a node with nvidia as its default runtime would grant.
    variables = {"NVIDIA_VISIBLE_DEVICES": "void", **variables}
    return {
        "name": name,
        "image": hook.image.reference(),
        "command": ["sh", "-c", script],
        "env": [{"name": key, "value": value} for key, value in variables.items()],
        "resources": {"requests": {"cpu": "1m", "memory": "8Mi"}, "limits": {"cpu": "200m", "memory": "64Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
    }
