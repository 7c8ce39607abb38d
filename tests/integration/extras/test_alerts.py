"""The alerts under real promtool. All series are invented, with one sample a minute."""

import json
import subprocess
from typing import NamedTuple

import pytest
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._extras.alerts import prometheus_rule

SPEC = prometheus_rule("gpus", {})["spec"]
RULES = {rule["alert"]: rule for group in SPEC["groups"] for rule in group["rules"] if "alert" in rule}
GPU = {"node": "worker-1", "gpu": "0", "UUID": "GPU-a"}
RELEASE = {"namespace": "gpus"}
NODE = {"node": "worker-1"}
# As the operator's ServiceMonitor labels them.
TARGET = {"job": "nvidia-dcgm-exporter", "instance": "10.0.0.1:9400", "pod": "nvidia-dcgm-exporter-a", **RELEASE}
NEXT_TARGET = {**TARGET, "instance": "10.0.0.2:9400", "pod": "nvidia-dcgm-exporter-b"}


def series(metric, values, **labels):
    selector = ", ".join(f'{name}="{value}"' for name, value in labels.items())
    return {"series": f"{metric}{{{selector}}}", "values": values}


def dcgm(field, values, host_label="Hostname", prefix="DCGM_FI_DEV", **labels):
    return series(
        f"{prefix}_{field}", values, **{"gpu": "0", "UUID": "GPU-a", host_label: "worker-1", **TARGET, **labels}
    )


def alive(values, **labels):
    return dcgm("GPU_TEMP", values, **labels)


def second_gpu(values, **labels):
    return alive(values, **{"gpu": "1", "UUID": "GPU-b", **labels})


def up(values, **labels):
    return series("up", values, **{**TARGET, **labels})


def recent_xid(xid, values):
    return dcgm("XID_ERRORS_COUNT", values, prefix="DCGM_EXP", xid=xid, window_size_in_ms="300000")


def gpu_node(values="8x150"):
    return series("kube_node_status_capacity", values, resource="nvidia_com_gpu", **NODE)


def operator(metric, values):
    return series(f"gpu_operator_{metric}", values, **RELEASE)


def plugin_pod(daemonset, ready, namespace="gpus", node="worker-1"):
    pod = {"namespace": namespace, "pod": f"{daemonset}-{node}"}
    return [
        series("kube_pod_info", "1x150", created_by_name=daemonset, node=node, **pod),
        series("kube_pod_status_ready", ready, condition="true", **pod),
    ]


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
            [
                dcgm("FB_USED", "0x9 980x49 0x90", host_label),
                dcgm("FB_FREE", "1000x9 20x49 1000x90", host_label),
                dcgm("GPU_UTIL", "0x150", host_label),
            ],
        ),
        Incident("NvidiaGpuFatalXid", {**GPU, "xid": "79"}, [dcgm("XID_ERRORS", "0x9 79x49 0x90", host_label)]),
        Incident(
            "NvidiaGpuMissing",
            NODE,
            [alive("60x9 stale _x48 60x90", host_label=host_label), second_gpu("60x150", host_label=host_label)],
        ),
        Incident(
            "NvidiaGpuExporterDown", NODE, [up("1x9 0x49 1x90"), alive("60x9 stale _x48 60x90", host_label=host_label)]
        ),
        Incident("NvidiaGpuUncorrectableErrors", GPU, [dcgm("ECC_DBE_VOL_TOTAL", "0x9 1x49 0x90", host_label)]),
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
            *(dcgm("GR_ENGINE_ACTIVE", "0x150", prefix="DCGM_FI_PROF", GPU_I_ID=each) for each in "12"),
        ],
    ),
    # The error ends the pod, and with it the series.
    Incident(
        "NvidiaGpuUncorrectableErrors",
        GPU,
        [dcgm("ECC_DBE_VOL_TOTAL", "0x9 stale", exported_pod="trainer"), dcgm("ECC_DBE_VOL_TOTAL", "_x10 1x49 0x90")],
    ),
    # Xid 45 follows before the next scrape. After the reboot, an application's Xid does not bring the alert back.
    Incident(
        "NvidiaGpuFatalXid",
        {**GPU, "xid": "62"},
        [alive("60x150"), recent_xid("62", "_x10 1x4 stale"), dcgm("XID_ERRORS", "_x10 45x49 stale _x9 13x80")],
    ),
    # The card is replaced by one with another UUID.
    Incident("NvidiaGpuMissing", NODE, [alive("60x9 stale"), second_gpu("60x150"), alive("_x60 60x90", UUID="GPU-c")]),
    # The node's only GPU.
    Incident("NvidiaGpuMissing", NODE, [up("1x150"), alive("60x9 stale _x48 60x90")]),
    # A pod that has never answered.
    Incident(
        "NvidiaGpuExporterDown",
        NODE,
        [up("_x10 0x49 1x90"), series("kube_pod_info", "1x150", pod="nvidia-dcgm-exporter-a", **RELEASE, **NODE)],
    ),
    Incident("NvidiaGpuExporterDown", {"instance": TARGET["instance"]}, [up("_x10 0x49 1x90")]),
    # The exporter is not scraped, or has no pod.
    Incident("NvidiaGpuNodeUnmonitored", NODE, [gpu_node(), alive("60x9 stale _x48 60x90")]),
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
        Incident("NvidiaDevicePluginUnavailable", {**RELEASE, **NODE}, plugin_pod(name, "1x9 0x49 1x90"))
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
        up("1x150"),
        gpu_node(),
        dcgm("FB_USED", "990x150"),
        dcgm("FB_FREE", "10x150"),
        dcgm("GPU_UTIL", "100x150"),
        dcgm("ECC_DBE_VOL_TOTAL", "0x150"),
        dcgm("ROW_REMAP_FAILURE", "0x150"),
        dcgm("THERMAL_VIOLATION", "0+1000000000x150"),
        operator("reconciliation_status", "1x150"),
        operator("reconciliation_total", "1+1x150"),
        operator("nodes_upgrades_failed", "0x150"),
        available("gpu-operator", "1x150"),
        *plugin_pod("nvidia-device-plugin-daemonset", "1x150"),
    ],
    "a counter of past heat, then a reboot": [dcgm("THERMAL_VIOLATION", "9000000000000x60 0x90")],
    "applications that crash": [
        dcgm("XID_ERRORS", "0x9 13x19 31x19 43x19 45x19 94x60"),
        *(recent_xid(xid, "1x150") for xid in ("13", "31", "43", "45", "94", "179")),
    ],
    "an exporter that restarts, and at first has nothing to say": [
        gpu_node(),
        up("1x19 0x3 1x127"),
        alive("60x19 stale _x5 60x125"),
    ],
    "an exporter whose pod is replaced": [
        gpu_node(),
        up("1x19 stale"),
        alive("60x19 stale"),
        up("_x22 0x2 1x125", **NEXT_TARGET),
        alive("_x25 60x125", **NEXT_TARGET),
    ],
    "plugin pods that restart one after another": [
        each
        for number in range(20)
        for each in plugin_pod("nvidia-device-plugin-daemonset", f"1x{number * 5} 0x5 1x150", node=f"worker-{number}")
    ],
    "a node that leaves, and later a smaller one of its name": [
        gpu_node("2x19 stale _x79 1x50"),
        up("1x19 stale _x79 1x50"),
        alive("60x19 stale _x79 60x50"),
        second_gpu("60x19 stale"),
    ],
    "MIG slices that become one": [
        up("1x150"),
        alive("60x150", GPU_I_ID="1"),
        alive("60x19 stale", GPU_I_ID="2"),
    ],
    "a node that is starting": [
        operator("reconciliation_status", "0x21 1x130"),
        operator("reconciliation_total", "1+1x150"),
        *plugin_pod("nvidia-device-plugin-daemonset", "0x21 1x130"),
    ],
    "an operator without a ClusterPolicy": [
        operator("reconciliation_status", "0x150"),
        operator("reconciliation_total", "0x150"),
    ],
    "other workloads": [
        available("other", "0x150"),
        up("0x150", job="node-exporter"),
        *plugin_pod("nvidia-device-plugin-mps-control-daemon", "0x150"),
        *plugin_pod("nvidia-device-plugin-daemonset", "0x150", namespace="other"),
    ],
    "no metrics": [],
}


def expect(minute, **firing):
    """At this minute the given alerts fire with these labels, and no other."""
    checks = {name: {"eval_time": f"{minute}m", "alertname": name, "exp_alerts": []} for name in RULES}
    for alert, labels in firing.items():
        rule = RULES[alert]
        checks[alert]["exp_alerts"] = [{"exp_labels": labels | rule["labels"], "exp_annotations": rule["annotations"]}]
    return list(checks.values())


@pytest.fixture
def evaluate(promtool, tmp_path):
    def run(inputs, checks):
        test = {"interval": "1m", "input_series": inputs, "alert_rule_test": checks}
        (tmp_path / "rules.yml").write_text(json.dumps(SPEC))
        (tmp_path / "test.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": [test]}))
        result = subprocess.run(
            [promtool, "test", "rules", "test.yml"], cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stdout + result.stderr

    return run


def test_every_alert_has_an_incident():
    assert {incident.alert for incident in INCIDENTS} == set(RULES)


@pytest.mark.parametrize("incident", INCIDENTS, ids=lambda incident: incident.alert)
def test_an_alert_fires_and_clears(evaluate, incident):
    evaluate(incident.series, [*expect(9), *expect(50, **{incident.alert: incident.labels}), *expect(80)])


@pytest.mark.parametrize("situation", HARMLESS)
def test_nothing_fires(evaluate, situation):
    evaluate(HARMLESS[situation], [check for minute in range(0, 150, 2) for check in expect(minute)])


@pytest.mark.parametrize(
    ("field", "value", "firing"),
    [
        ("XID_ERRORS", 119, {"NvidiaGpuFatalXid": {**GPU, "xid": "119"}}),
        ("ECC_DBE_VOL_TOTAL", 1, {"NvidiaGpuUncorrectableErrors": GPU}),
        ("ROW_REMAP_FAILURE", 1, {"NvidiaGpuRowRemapFailed": GPU}),
    ],
)
def test_a_fault_stays_on_while_the_exporter_is_dead_and_ends_with_its_card(evaluate, field, value, firing):
    inputs = [
        up("1x179 0x119 1x30"),
        alive("60x179 stale"),
        dcgm(field, f"0x9 {value}x169 stale"),
        alive("_x300 60x30", UUID="GPU-new"),
    ]
    checks = [check for minute in (10, 179, 181, 190) for check in expect(minute, **firing)]
    evaluate(inputs, [*checks, *expect(299, **firing, NvidiaGpuExporterDown=NODE), *expect(302)])


@pytest.mark.parametrize("pause", [0, 3, 8])
def test_an_xid_outlasts_its_exporter_and_ends_when_the_driver_is_loaded_anew(evaluate, pause):
    """The second exporter knows no Xid. At minute 60 the node reboots."""
    inputs = [
        up("1x19 stale"),
        alive("60x19 stale"),
        dcgm("XID_ERRORS", "0x9 119x9 stale"),
        dcgm("TOTAL_ENERGY_CONSUMPTION", "9000+1x19 stale"),
        up(f"_x{20 + pause} 1x130", **NEXT_TARGET),
        alive(f"_x{20 + pause} 60x{39 - pause} stale _x9 60x60", **NEXT_TARGET),
        dcgm(
            "TOTAL_ENERGY_CONSUMPTION",
            f"_x{20 + pause} 9100x{39 - pause} stale _x9 5+900x60",
            **NEXT_TARGET,
        ),
    ]
    firing = {"NvidiaGpuFatalXid": {**GPU, "xid": "119"}}
    checks = [check for minute in (10, 20, 24, 40, 59, 62) for check in expect(minute, **firing)]
    evaluate(inputs, [*checks, *expect(71), *expect(120)])


def test_a_gpu_that_fell_off_the_bus_is_missed_for_hours_and_across_a_reboot(evaluate):
    inputs = [
        up("1x99 0x9 1x240"),
        alive("60x9 stale"),
        dcgm("XID_ERRORS", "0x9 79 stale"),
        second_gpu("60x99 stale _x9 60x240"),
    ]
    firing = {"NvidiaGpuMissing": NODE, "NvidiaGpuFatalXid": {**GPU, "xid": "79"}}
    evaluate(inputs, [check for minute in (16, 99, 105, 111, 240) for check in expect(minute, **firing)])


def test_the_alerts_of_a_node_end_when_it_has_left_the_cluster(evaluate):
    inputs = [up("1x29 stale"), alive("60x29 stale"), second_gpu("60x9 stale"), dcgm("ROW_REMAP_FAILURE", "1x29 stale")]
    evaluate(inputs, [*expect(29, NvidiaGpuMissing=NODE, NvidiaGpuRowRemapFailed=GPU), *expect(45)])
