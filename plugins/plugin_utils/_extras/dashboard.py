"""The fleet's Grafana dashboard, as a ConfigMap for Grafana's sidecar."""

from __future__ import annotations

from pathlib import Path
from typing import Any

FILE = Path(__file__).parents[3] / "roles/operator_handoff/files/gpufleet-dashboard.json"


def dashboard_config_map(namespace: str) -> dict[str, Any]:
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        # The label that kube-prometheus-stack and Grafana's chart look for by default.
        "metadata": {"name": "gpufleet-nvidia-dashboard", "namespace": namespace, "labels": {"grafana_dashboard": "1"}},
        "data": {FILE.name: FILE.read_text(encoding="utf-8")},
    }
