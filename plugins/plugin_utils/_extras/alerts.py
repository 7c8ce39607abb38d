"""Prometheus alerts for a GPU fleet, and the metric list that dcgm-exporter needs for them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from .dashboard import dashboard_config_map

# A custom list replaces the exporter's own, so the defaults are repeated. A comma would start a fourth column.
METRICS_CSV = """\
DCGM_FI_DRIVER_VERSION, label, Release of the loaded driver.
DCGM_FI_DEV_SM_CLOCK, gauge, Speed of the streaming multiprocessors in MHz.
DCGM_FI_DEV_MEM_CLOCK, gauge, Speed of the memory in MHz.
DCGM_FI_DEV_GPU_TEMP, gauge, Degrees Celsius at the GPU die.
DCGM_FI_DEV_MEMORY_TEMP, gauge, Degrees Celsius at the memory.
DCGM_FI_DEV_THERMAL_VIOLATION, counter, Nanoseconds spent slowed down by heat.
DCGM_FI_DEV_POWER_USAGE, gauge, Watts that the card consumes.
DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION, counter, Millijoules that the card has consumed.
DCGM_FI_DEV_GPU_UTIL, gauge, Percent of the time in which a kernel ran.
DCGM_FI_DEV_MEM_COPY_UTIL, gauge, Percent of the time in which memory was read or written.
DCGM_FI_DEV_ENC_UTIL, gauge, Load on the video encoder in percent.
DCGM_FI_DEV_DEC_UTIL, gauge, Load on the video decoder in percent.
DCGM_FI_DEV_FB_FREE, gauge, MiB of GPU memory left to allocate.
DCGM_FI_DEV_FB_USED, gauge, MiB of GPU memory allocated.
DCGM_FI_DEV_FB_RESERVED, gauge, MiB of GPU memory that the driver keeps for itself.
DCGM_FI_DEV_XID_ERRORS, gauge, Code of the most recent Xid event.
DCGM_EXP_XID_ERRORS_COUNT, gauge, Xid events of the last five minutes by their code.
DCGM_FI_DEV_ECC_DBE_VOL_TOTAL, counter, Memory errors that ECC could not correct since the driver was loaded.
DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS, counter, Memory rows replaced after errors that ECC corrected.
DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS, counter, Memory rows replaced after errors that ECC could not correct.
DCGM_FI_DEV_ROW_REMAP_FAILURE, gauge, 1 if a faulty memory row could not be replaced.
DCGM_FI_DEV_PCIE_REPLAY_COUNTER, counter, PCIe packets that had to be sent again.
DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL, counter, NVLink traffic summed over the links.
DCGM_FI_DEV_VGPU_LICENSE_STATUS, gauge, State of the vGPU licence.
DCGM_FI_PROF_GR_ENGINE_ACTIVE, gauge, Busy share of the graphics and compute engine from 0 to 1.
DCGM_FI_PROF_PIPE_TENSOR_ACTIVE, gauge, Busy share of the tensor cores from 0 to 1.
DCGM_FI_PROF_DRAM_ACTIVE, gauge, Busy share of the memory bus from 0 to 1.
DCGM_FI_PROF_PCIE_TX_BYTES, gauge, Bytes per second that leave the GPU over PCIe.
DCGM_FI_PROF_PCIE_RX_BYTES, gauge, Bytes per second that reach the GPU over PCIe.
"""

# The operator's plugin, the standalone chart's and the DRA driver's, but not their MPS and GFD siblings.
_PLUGIN_DAEMONSETS = ".*nvidia-device-plugin(-daemonset)?|.*nvidia.*-kubelet-plugin"
# Those for which NVIDIA's catalogue asks for a reset or a reboot. The exporter does not pass on whether one of
# 144 to 150 was fatal, but then the driver also announces a recovery action, with 154.
FATAL_XIDS = (46, 48, 62, 64, 74, 79, 95, 109, 110, 119, 120, 136, 140, 143, 151, 154, 155, 156, 158, 159)

_UP = 'up{job=~".*dcgm-exporter.*"}'
_EXPORTER_PODS = 'kube_pod_info{pod=~".*dcgm-exporter.*"}'
# The exporter leaves out each value that it cannot read. A vGPU has no temperature, and a MIG slice no utilisation.
_SIGNS_OF_LIFE = '{__name__=~"DCGM_FI_DEV_(GPU_TEMP|GPU_UTIL|FB_USED)"}'
_GPU = "node, gpu, UUID"
_XID_ALERT = "NvidiaGpuFatalXid"
# The recorded series.
_REPORTING = "gpufleet:gpu_reporting"
_LAST_XID = "gpufleet:gpu_last_xid"
_MOST_ENERGY = "gpufleet:gpu_energy_with_xid"
_TARGET = "gpufleet:exporter_node"
_GPUS = "gpufleet:node_gpus"
_MOST_GPUS = "gpufleet:node_gpus_expected"
_UNSEEN = "gpufleet:node_gpus_unseen"


def monitoring_objects(namespace: str, labels: Mapping[str, str]) -> list[dict[str, Any]]:
    return [prometheus_rule(namespace, labels), dashboard_config_map(namespace)]


def prometheus_rule(namespace: str, labels: Mapping[str, str]) -> dict[str, Any]:
    """The rules for a release in `namespace`. `labels` go on the object, for Prometheus's ruleSelector."""
    return {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PrometheusRule",
        "metadata": {"name": "gpufleet-nvidia", "namespace": namespace, "labels": dict(labels)},
        "spec": {
            "groups": [
                # A group's rules run in order, so the alerts see what was just recorded.
                {"name": "gpufleet-nvidia.gpus", "rules": [*_records(), *_fault_alerts(), *_watch_alerts()]},
                {"name": "gpufleet-nvidia.stack", "rules": _stack_alerts(namespace)},
            ]
        },
    }


def _records() -> list[dict[str, str]]:
    """A series that has vanished cannot be queried, so some of these remember by reading their own last value."""
    named = f"group by (instance, node) ({_with_node(_SIGNS_OF_LIFE)})"
    most, lately = (f"last_over_time({_MOST_GPUS}[{span}])" for span in ("1h", "10m"))
    energy, highest = _energy(), _MOST_ENERGY
    records = {
        _REPORTING: f"group by ({_GPU}) ({_with_node(_SIGNS_OF_LIFE)})",
        _LAST_XID: f'count_values by ({_GPU}) ("xid", {_per_gpu("DCGM_FI_DEV_XID_ERRORS")} > 0)',
        _MOST_ENERGY: f"({highest} > {energy} or {energy} or {highest}) and on (node, UUID) {_firing(_XID_ALERT)}",
        # `up` does not say on which node an exporter runs.
        _TARGET: f"{named} or on (instance) ({_TARGET} and on (instance) {_UP})",
        # A count, since a card that replaces another has a new UUID.
        _GPUS: f"count by (node) (group by (node, UUID) ({_REPORTING}))",
        # Forgotten an hour after the node has left the cluster, since a cloud gives its name to another.
        _MOST_GPUS: f"({most} > {_GPUS} or {_GPUS} or {most}) and ({_GPUS} or {_nodes_with(_UP)})",
        _UNSEEN: f"{lately} - ({_GPUS} or {lately} * 0) > 0",
    }
    return [{"record": name, "expr": expression} for name, expression in records.items()]


def _fault_alerts() -> list[dict[str, Any]]:
    fatal = f'xid=~"{"|".join(map(str, FATAL_XIDS))}"'
    # The gauge holds only the last Xid, and a fatal one is mostly followed by others, as its jobs die.
    recent = _per_gpu(f"DCGM_EXP_XID_ERRORS_COUNT{{{fatal}}}", "xid")
    # A new exporter knows no Xid, but the GPU's energy counter only starts anew with its driver.
    until_reset = f"{_firing(_XID_ALERT)} and on (node, UUID) ({_LAST_XID} or {_energy()} >= {_MOST_ENERGY})"
    return [
        _gpu_fault(
            _XID_ALERT,
            f"{_LAST_XID}{{{fatal}}} or {recent} > 0 or {until_reset}",
            summary="A GPU has logged an Xid after which it needs a reset or a reboot.",
            remedy="Drain the node, and reset the GPU or reboot. If the Xid returns, have the card inspected.",
        ),
        _gpu_fault(
            "NvidiaGpuUncorrectableErrors",
            f"{_per_gpu('DCGM_FI_DEV_ECC_DBE_VOL_TOTAL')} > 0",
            summary="A GPU has had an uncorrectable memory error since its driver was loaded.",
            remedy="Drain the node and reset the GPU or reboot, so that the faulty memory is taken out of use.",
        ),
        _gpu_fault(
            "NvidiaGpuRowRemapFailed",
            f"{_per_gpu('DCGM_FI_DEV_ROW_REMAP_FAILURE')} > 0",
            summary="A GPU could not replace a faulty memory row.",
            remedy="Drain the node and have the card replaced.",
        ),
        _alert(
            "NvidiaGpuMissing",
            # A silent exporter starts no such alert, and ends none.
            f"{_UNSEEN} and ({_GPUS} or {_nodes_with(f'{_UP} == 1')} or {_firing('NvidiaGpuMissing')})",
            after="5m",
            severity="critical",
            summary="A node reports fewer GPUs than it has had.",
            remedy="Run the playbook gpufleet.nvidia.audit on it. A GPU that has fallen off the bus needs a reboot.",
        ),
    ]


def _watch_alerts() -> list[dict[str, Any]]:
    down = f"{_UP} == 0"
    nameless = f"{down} unless on (instance) {_TARGET} unless on (namespace, pod) {_EXPORTER_PODS}"
    gpu_nodes = 'group by (node) (kube_node_status_capacity{resource=~"nvidia_com_(gpu|mig).*"} > 0)'
    used, free, engine = (
        _per_gpu(metric, "GPU_I_ID")
        for metric in ("DCGM_FI_DEV_FB_USED", "DCGM_FI_DEV_FB_FREE", "DCGM_FI_PROF_GR_ENGINE_ACTIVE")
    )
    return [
        _alert(
            "NvidiaGpuExporterDown",
            f"{_nodes_with(down)} or group by (node, instance) ({nameless})",
            after="15m",
            severity="warning",
            summary="A node's dcgm-exporter does not answer, so its GPUs' faults raise no alert.",
            remedy="Read that pod's log. A hung GPU or driver also stops it: run the playbook gpufleet.nvidia.audit.",
        ),
        _alert(
            "NvidiaGpuNodeUnmonitored",
            f"{gpu_nodes} unless {_GPUS} unless {_nodes_with(down)}",
            after="30m",
            severity="warning",
            summary="Prometheus has no metrics of a node's GPUs, so their faults raise no alert.",
            remedy="See that dcgm-exporter has a pod there, and that Prometheus selects its ServiceMonitor.",
        ),
        _alert(
            "NvidiaGpuThermalThrottling",
            f"rate({_per_gpu('DCGM_FI_DEV_THERMAL_VIOLATION')}[5m:1m]) / 1e9 > 0.1",
            after="10m",
            severity="warning",
            summary="Heat slows a GPU down for more than 10% of the time.",
            remedy="Check the node's fans, airflow and inlet temperature.",
        ),
        _alert(
            "NvidiaGpuMemoryNearlyFull",
            # Many healthy jobs take all the memory at their start.
            f"{used} / ({used} + {free}) > 0.95 and ({_per_gpu('DCGM_FI_DEV_GPU_UTIL')} or {engine}) == 0",
            after="30m",
            severity="info",
            summary="More than 95% of a GPU's or MIG slice's memory is in use, and it computes nothing.",
            remedy="Its job may hang, or be waiting for requests.",
        ),
    ]


def _stack_alerts(namespace: str) -> list[dict[str, Any]]:
    scope = f"namespace={json.dumps(namespace)}"
    status = f"gpu_operator_reconciliation_status{{{scope}}}"
    attempts = f"gpu_operator_reconciliation_total{{{scope}}}"
    operator = f'{scope}, deployment="gpu-operator"'
    plugins = f'{scope}, created_by_name=~"{_PLUGIN_DAEMONSETS}"'
    unready = f'kube_pod_status_ready{{{scope}, condition="true"}} == 0'
    return [
        _alert(
            "NvidiaGpuOperatorDown",
            f"max by (namespace) (kube_deployment_status_replicas_available{{{operator}}}) == 0",
            after="10m",
            severity="warning",
            summary="The GPU Operator has no available pod.",
            remedy="New nodes get no GPU software. Read the events and log of Deployment gpu-operator.",
        ),
        _alert(
            "NvidiaGpuOperatorFailing",
            # 0 means "not ready", but is also the value in an operator that has no ClusterPolicy to reconcile.
            f"max by (namespace) ({status} < 0 or ({status} == 0 and {attempts} > 0))",
            # A driver pod may take 21 minutes to start.
            after="30m",
            severity="warning",
            summary="The GPU Operator cannot bring its components to readiness.",
            remedy="Read the ClusterPolicy's conditions, and look for pods in this namespace that are not Ready.",
        ),
        _alert(
            "NvidiaGpuDriverUpgradeFailed",
            f"max by (namespace) (gpu_operator_nodes_upgrades_failed{{{scope}}}) > 0",
            after="10m",
            severity="warning",
            summary="The GPU Operator failed to upgrade a node's driver.",
            remedy="Read the driver's log on nodes labelled nvidia.com/gpu-driver-upgrade-state=upgrade-failed.",
        ),
        _alert(
            "NvidiaDevicePluginUnavailable",
            # By node: in a large fleet some pod is always restarting. A new node's waits for its driver.
            f"group by (namespace, node) (kube_pod_info{{{plugins}}} and on (namespace, pod) {unready})",
            after="30m",
            severity="warning",
            summary="The device plugin or DRA driver is unavailable on a node.",
            remedy="New pods get no GPU there. Run the playbook gpufleet.nvidia.verify to find the broken layer.",
        ),
    ]


def _with_node(selector: str) -> str:
    """The exporter spells the label of its Node's name `Hostname` up to 4.8.2, and `hostname` later."""
    series = selector
    for spelling in ("Hostname", "hostname"):
        series = f'label_replace({series}, "node", "$1", "{spelling}", "(.+)")'
    return series


def _per_gpu(metric: str, *more_labels: str) -> str:
    """The exporter starts a new series whenever a GPU passes to another pod, which would restart an alert."""
    return f"max by ({', '.join((_GPU, *more_labels))}) ({_with_node(metric)})"


def _energy() -> str:
    return f"max by (node, UUID) ({_with_node('DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION')})"


def _nodes_with(targets: str) -> str:
    """An exporter that has never answered is known only to kube-state-metrics."""
    answered = f"{_TARGET} and on (instance) {targets}"
    return f"group by (node) ({answered} or {_EXPORTER_PODS} and on (namespace, pod) {targets})"


def _firing(alert: str) -> str:
    return f'group by ({_GPU}, xid) (ALERTS{{alertname="{alert}", alertstate="firing"}})'


def _gpu_fault(name: str, condition: str, *, summary: str, remedy: str) -> dict[str, Any]:
    """It stays while its GPU is out of sight, since a bad GPU often takes its series or the exporter with it."""
    out_of_sight = f"{_firing(name)} and on (node) {_UNSEEN} unless on (node, UUID) {_REPORTING}"
    expression = f"{condition} or {out_of_sight}"
    return _alert(name, expression, after="0m", severity="critical", summary=summary, remedy=remedy)


def _alert(name: str, expression: str, *, after: str, severity: str, summary: str, remedy: str) -> dict[str, Any]:
    # The texts use none of Prometheus's templates, whose braces Ansible would take for Jinja.
    return {
        "alert": name,
        "expr": expression,
        "for": after,
        "labels": {"severity": severity},
        "annotations": {"summary": summary, "description": remedy},
    }
