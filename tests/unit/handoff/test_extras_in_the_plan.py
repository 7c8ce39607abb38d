"""What the alerts and the admission policy add to a plan."""

from unittest.mock import Mock

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.gpu_access import observe_offenders

LABELS = {"release": "monitoring"}


def codes(plan):
    return [finding.code for finding in plan.findings]


def pod(namespace, name, path="/", owner=None):
    """Invented."""
    owners = [{"kind": "DaemonSet", "name": owner}] if owner else []
    return {
        "metadata": {"namespace": namespace, "name": name, "ownerReferences": owners},
        "spec": {
            "containers": [{"volumeMounts": [{"name": "host", "mountPath": "/host"}]}],
            "volumes": [{"name": "host", "hostPath": {"path": path}}],
        },
    }


@pytest.mark.parametrize("chart", ["25.3", "25.10", "26.3", "26.7"])
def test_alerts_have_the_exporter_scraped_under_their_own_labels(fleet, chart):
    fleet.add("a")
    assert codes(fleet.plan(alerts=True, alert_labels=LABELS, chart_version=chart)) == []
    assert (
        fleet.values["dcgmExporter"]["serviceMonitor"].items() >= {"enabled": True, "additionalLabels": LABELS}.items()
    )
    assert ("metrics" in fleet.values.get("operator", {})) == (chart == "26.7")


@pytest.mark.parametrize(
    ("variables", "code"),
    [
        ({"stack": "device_plugin"}, "alerts_without_data"),
        ({"values": {"dcgmExporter": {"enabled": False}}}, "alerts_without_data"),
        ({"values": {"dcgmExporter": {"serviceMonitor": {"enabled": False}}}}, "values_overridden"),
    ],
)
def test_alerts_that_the_release_does_not_feed_are_a_warning(fleet, variables, code):
    fleet.add("a")
    assert codes(fleet.plan(alerts=True, **variables)) == [code]


@pytest.mark.parametrize(("action", "actions"), [("deny", ["Deny"]), ("warn", ["Warn", "Audit"])])
def test_the_plan_lists_the_running_pods_that_the_policy_rejects_by_workload(fleet, action, actions):
    pods = [pod("monitoring", name, owner="node-exporter") for name in ("b", "a")]
    pods += [pod("ml", "harmless", "/srv"), pod("storage", "csi", "/dev"), pod("kube-system", "proxy")]
    fleet.add("a")
    fleet.offending = observe_offenders(Mock(**{"each.return_value": pods}), ())
    (finding,) = fleet.plan(admission_policy=True, admission_action=action, gpu_namespaces=["storage"]).findings
    assert "pod a, b of DaemonSet node-exporter in namespace monitoring, which mounts the host's /." in finding.message
    assert fleet.objects[-1]["spec"]["validationActions"] == actions
    assert fleet.plan().findings == []


@pytest.fixture(autouse=True)
def served(fleet):
    fleet.state.resources.extend(
        ["prometheusrules.monitoring.coreos.com", "validatingadmissionpolicies.admissionregistration.k8s.io"]
    )
