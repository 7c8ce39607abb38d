"""An invented fleet's audit as metrics, under real promtool."""

import subprocess

from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._audit.coverage import Inventory
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_files import write_metrics

from tests.support.audit import ServedFleet
from tests.support.gpu_reports import hardware, xid


def test_promtool_accepts_the_metrics_whatever_the_names_hold(promtool, tmp_path):
    fleet, file = ServedFleet(), tmp_path / "gpus.prom"
    fleet.serve("gpu1", hardware=hardware(log=xid(48)))
    previous = fleet.report(day=2)
    fleet = ServedFleet()
    fleet.serve("gpu1", hardware=hardware(log=xid(48) + xid(119)))
    fleet.serve('a"b\\c\n\udc80', driver_version="570.172.08")
    write_metrics(fleet.report(inventory=Inventory(cluster_name="paris"), previous=previous), str(file))

    checked = subprocess.run([promtool, "check", "metrics"], input=file.read_bytes(), capture_output=True, check=False)
    assert (checked.returncode, checked.stderr) == (0, b"")
    labels = '{cluster="paris",host="gpu1",node="node-gpu1",layer="hardware",code="gpu_xid",severity="error"}'
    assert [line for line in file.read_text().splitlines() if "gpu_xid" in line or "drift" in line][:3] == [
        f"gpufleet_audit_finding{labels} 1",
        'gpufleet_audit_finding{cluster="paris",code="version_drift",severity="warning"} 1',
        f"gpufleet_audit_finding_first_seen_timestamp_seconds{labels} 1798866000",
    ]
