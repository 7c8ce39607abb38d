"""The alerts under real promtool. All series are invented, with one sample a minute."""

import subprocess
from typing import NamedTuple

import pytest
import yaml
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._extras.alerts import prometheus_rule

SPEC = prometheus_rule("gpus", {})["spec"]
RULES = {rule["alert"]: rule for group in SPEC["groups"] for rule in group["rules"]}
GPU = {"node": "worker-1", "gpu": "0", "UUID": "GPU-a"}
RELEASE = {"namespace": "gpus"}


def series(metric, values, **labels):
    selector = ", ".join(f'{name}="{value}"' for name, value in labels.items())
    return {"series": f"{metric}{{{selector}}}", "values": values}


def dcgm(field, values, host_label="Hostname", **labels):
    return series(f"DCGM_FI_DEV_{field}", values, gpu="0", UUID="GPU-a", **{host_label: "worker-1"}, **labels)


def operator(metric, values):
    return series(f"gpu_operator_{metric}", values, **RELEASE)


def unavailable(daemonset, values, namespace="gpus"):
    return series("kube_daemonset_status_number_unavailable", values, daemonset=daemonset, namespace=namespace)


def available(deployment, values):
    return series("kube_deployment_status_replicas_available", values, deployment=deployment, **RELEASE)


class Incident(NamedTuple):
    """Trouble that begins at minute 10 and is over by minute 60."""

    alert: str
    labels: dict
    series: list


def gpu_incidents(host_label):
    return [
        Incident(
            "NvidiaGpuMemoryNearlyFull",
            GPU,
            [dcgm("FB_USED", "0x9 980x49 0x90", host_label), dcgm("FB_FREE", "1000x9 20x49 1000x90", host_label)],
        ),
        Incident("NvidiaGpuUncorrectableErrors", GPU, [dcgm("ECC_DBE_VOL_TOTAL", "0x9 1x140", host_label)]),
        Incident("NvidiaGpuRowRemapFailed", GPU, [dcgm("ROW_REMAP_FAILURE", "0x9 1x49 0x90", host_label)]),
        Incident(
            "NvidiaGpuThermalThrottling",
            GPU,
            [dcgm("THERMAL_VIOLATION", "0x9 0+30000000000x49 1470000000000x90", host_label)],
        ),
    ]


INCIDENTS = [
    *gpu_incidents("Hostname"),
    *gpu_incidents("hostname"),
    # One full slice beside an empty one.
    Incident(
        "NvidiaGpuMemoryNearlyFull",
        {**GPU, "GPU_I_ID": "1"},
        [
            dcgm("FB_USED", "0x9 980x49 0x90", GPU_I_ID="1"),
            dcgm("FB_FREE", "1000x9 20x49 1000x90", GPU_I_ID="1"),
            dcgm("FB_USED", "0x150", GPU_I_ID="2"),
            dcgm("FB_FREE", "1000x150", GPU_I_ID="2"),
        ],
    ),
    # The error ends the pod, so no single series shows the step.
    Incident(
        "NvidiaGpuUncorrectableErrors",
        GPU,
        [dcgm("ECC_DBE_VOL_TOTAL", "0x9 stale", pod="trainer"), dcgm("ECC_DBE_VOL_TOTAL", "_x10 1x140")],
    ),
    Incident("NvidiaGpuOperatorDown", RELEASE, [available("gpu-operator", "1x9 0x49 1x90")]),
    *(
        Incident(
            "NvidiaGpuOperatorFailing",
            RELEASE,
            [operator("reconciliation_status", status), operator("reconciliation_total", attempts)],
        )
        for status, attempts in [
            ("1x9 0x49 1x90", "1+1x150"),
            ("1x9 -1x49 1x90", "0x150"),
            ("1x9 0x19 -1x9 0x19 1x90", "1+1x150"),
        ]
    ),
    Incident("NvidiaGpuDriverUpgradeFailed", RELEASE, [operator("nodes_upgrades_failed", "0x9 1x49 0x90")]),
    *(
        Incident("NvidiaDevicePluginUnavailable", {**RELEASE, "daemonset": name}, [unavailable(name, "0x9 1x49 0x90")])
        for name in (
            "nvidia-device-plugin-daemonset",
            "nvdp-nvidia-device-plugin",
            "nvidia-dra-driver-kubelet-plugin",
            "dra-driver-nvidia-gpu-kubelet-plugin",
        )
    ),
]

HARMLESS = {
    "a busy fleet": [
        dcgm("FB_USED", "900x150"),
        dcgm("FB_FREE", "100x150"),
        dcgm("ECC_DBE_VOL_TOTAL", "0x150"),
        dcgm("ROW_REMAP_FAILURE", "0x150"),
        dcgm("THERMAL_VIOLATION", "0+1000000000x150"),
        operator("reconciliation_status", "1x150"),
        operator("reconciliation_total", "1+1x150"),
        operator("nodes_upgrades_failed", "0x150"),
        available("gpu-operator", "1x150"),
        unavailable("nvidia-device-plugin-daemonset", "0x150"),
    ],
    "counters of past trouble, then a reboot": [
        dcgm("ECC_DBE_VOL_TOTAL", "3x60 0x90"),
        dcgm("THERMAL_VIOLATION", "9000000000000x60 0x90"),
    ],
    "a node that is starting": [
        operator("reconciliation_status", "0x21 1x130"),
        operator("reconciliation_total", "1+1x150"),
        unavailable("nvidia-device-plugin-daemonset", "1x10 0x140"),
    ],
    "an operator without a ClusterPolicy": [
        operator("reconciliation_status", "0x150"),
        operator("reconciliation_total", "0x150"),
    ],
    "other workloads": [
        available("other", "0x150"),
        unavailable("nvidia-device-plugin-mps-control-daemon", "1x150"),
        unavailable("nvidia-device-plugin-daemonset", "1x150", namespace="other"),
    ],
    "no metrics": [],
}


def expect(minute, alert=None, labels=None):
    """At this minute the given alert fires, and no other."""
    checks = {name: {"eval_time": f"{minute}m", "alertname": name, "exp_alerts": []} for name in RULES}
    if alert:
        rule = RULES[alert]
        checks[alert]["exp_alerts"] = [{"exp_labels": labels | rule["labels"], "exp_annotations": rule["annotations"]}]
    return list(checks.values())


@pytest.fixture
def evaluate(promtool, tmp_path):
    def run(inputs, checks):
        test = {"interval": "1m", "input_series": inputs, "alert_rule_test": checks}
        (tmp_path / "rules.yml").write_text(yaml.safe_dump(SPEC))
        (tmp_path / "test.yml").write_text(yaml.safe_dump({"rule_files": ["rules.yml"], "tests": [test]}))
        result = subprocess.run(
            [promtool, "test", "rules", "test.yml"], cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stdout + result.stderr

    return run


def test_every_alert_has_an_incident():
    assert {incident.alert for incident in INCIDENTS} == set(RULES)


@pytest.mark.parametrize("incident", INCIDENTS, ids=lambda incident: incident.alert)
def test_an_alert_fires_and_clears(evaluate, incident):
    evaluate(incident.series, [*expect(9), *expect(50, incident.alert, incident.labels), *expect(80)])


@pytest.mark.parametrize("situation", HARMLESS)
def test_nothing_fires(evaluate, situation):
    evaluate(HARMLESS[situation], [check for minute in range(0, 150, 5) for check in expect(minute)])
