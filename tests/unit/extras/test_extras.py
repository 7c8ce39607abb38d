import json
import re

from ansible_collections.gpufleet.nvidia.plugins.module_utils._hardware import readings
from ansible_collections.gpufleet.nvidia.plugins.module_utils._hardware.xid_rules import gpu_faults
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._extras.admission import admission_policy
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._extras.alerts import (
    FATAL_XIDS,
    METRICS_CSV,
    monitoring_objects,
    prometheus_rule,
)

from tests.support.handoff import Fleet


def rows(text):
    lines = (line for line in text.splitlines() if line.strip() and not line.startswith("#"))
    return [tuple(column.strip() for column in line.split(",")) for line in lines]


def test_each_metric_has_one_row_of_three_columns():
    assert {len(row) for row in rows(METRICS_CSV)} == {3}
    names = [name for name, _kind, _help in rows(METRICS_CSV)]
    assert len(names) == len(set(names))


def test_the_list_has_every_metric_that_an_alert_or_a_panel_uses():
    used = set(re.findall(r"DCGM_\w+[A-Z]\b", json.dumps(monitoring_objects("gpus", {}))))
    assert used
    assert used <= {row[0] for row in rows(METRICS_CSV)}


def test_the_list_keeps_the_exporters_defaults(upstream):
    defaults = rows((upstream / "dcgm-exporter-default-metrics.csv").read_text())
    assert {row[:2] for row in defaults} <= {row[:2] for row in rows(METRICS_CSV)}


def test_the_rule_carries_the_namespace_and_labels():
    metadata = prometheus_rule("gpus", {"release": "monitoring"})["metadata"]
    assert (metadata["namespace"], metadata["labels"]) == ("gpus", {"release": "monitoring"})


def test_the_dashboard_comes_and_goes_with_the_alerts():
    fleet = Fleet()
    fleet.add("a")
    fleet.state.resources.append("prometheusrules.monitoring.coreos.com")
    (shipped,) = [each for each in fleet.planned(alerts=True)[1].objects if each["kind"] == "ConfigMap"]
    assert shipped["metadata"]["labels"] == {"grafana_dashboard": "1"}
    assert json.loads(shipped["data"]["gpufleet-dashboard.json"])["uid"] == "gpufleet-nvidia"
    assert shipped in fleet.planned()[1].unwanted


def test_nothing_looks_like_jinja():
    assert not re.search(r"\{[{%#]", json.dumps([monitoring_objects("gpus", {}), admission_policy(["gpus"])]))


def test_the_order_and_repetition_of_namespaces_change_nothing():
    assert admission_policy(["b", "a", "b"]) == admission_policy(["a", "b"])


def test_the_xids_that_page_are_those_for_which_the_health_rules_reset_or_reboot():
    def actions(xid):
        text = "GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)" if xid == 154 else ""
        event = readings.Event(kind=readings.XID, address="0000:17:00.0", number=xid, text=text)
        return {fault.action for fault in gpu_faults([event], event.address, None, reports_remaps=True)}

    assert [xid for xid in range(200) if actions(xid) & {"reset", "reboot"}] == list(FATAL_XIDS)
