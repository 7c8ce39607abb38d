"""The dashboard's queries, on a real Prometheus that has our rules and scrapes the lab's exporter on loopback."""

import json
import os
import re
import socket
import subprocess
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._extras.alerts import monitoring_objects

from tests.lab.commands import wait_for
from tests.lab.layout import FILES

RULE, CONFIG_MAP = monitoring_objects("gpus", {})
(DASHBOARD,) = map(json.loads, CONFIG_MAP["data"].values())
PANELS = {panel["title"]: panel["targets"][0] for panel in DASHBOARD["panels"]}
# By node, the exporter's spelling of the host's label, and each GPU's state and MIG instances.
FLEET = {
    "old": ("Hostname", [("Enabled", ""), ("Enabled", "")]),
    "mig": ("hostname", [("Enabled", "3g.20gb=MIG-a 3g.20gb=MIG-b")]),
    "bad": ("hostname", [("Enabled", ""), ("lost", "")]),
}
# By panel, the values by their series' labels.
EXPECTED = {
    "Nodes": {"": 3},
    "GPUs": {"": 4},
    "GPUs in use": {"": 4},
    "Mean utilisation": {"": 50},
    "Power": {"": 800},
    "Firing alerts": {"NvidiaGpuFatalXid 1 bad critical 79": 1, "NvidiaGpuUncorrectableErrors 0 bad critical": 1},
    "Models and drivers": {"580.95.05 NVIDIA A100": 4},
    "Last Xid": {"1 bad": 79},
    "Uncorrectable memory errors": {"0 bad": 1},
    "Remapped rows": {"0 bad": 1},
    "Utilisation": dict.fromkeys(FLEET, 50),
    "Memory in use": dict.fromkeys(FLEET, 25),
    "Hottest GPU": {"old": 61, "mig": 60, "bad": 60},
    "Power by node": {"old": 400, "mig": 200, "bad": 200},
    "Time slowed by heat": dict.fromkeys(FLEET, 0),
    "PCIe replays a second": dict.fromkeys(FLEET, 0),
}


def export(folder, node):
    spelling, gpus = FLEET[node]
    nvml = folder / node / "run/lab/nvml"
    nvml.mkdir(parents=True)
    rows = (f"{at}|bus|NVIDIA A100|GPU-{node}-{at}|40960|{state}|N/A|{mig}\n" for at, (state, mig) in enumerate(gpus))
    (nvml / "gpus").write_text("".join(rows))
    (nvml / "version").write_text("580.95.05\n")
    (nvml / "load-bad-memory").write_text("0" if node == "bad" else "")
    env = {"PATH": os.defpath, "LAB_ROOT": str(folder / node), "NODE_NAME": node, "LAB_HOST_LABEL": spelling}
    (folder / f"{node}.txt").write_bytes(subprocess.check_output(["sh", FILES / "workloads/dcgm-metrics"], env=env))


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *__):
        pass


def ask(port, expression, *, over_time=False, node=".+"):
    """With Grafana's variables filled in."""
    query, now = expression.replace("$node", node).replace("$__rate_interval", "1m"), time.time()
    path, span = ("query_range", {"start": now - 4, "end": now, "step": 1}) if over_time else ("query", {})
    url = f"http://127.0.0.1:{port}/api/v1/{path}?{urlencode({'query': query, **span})}"
    with build_opener(ProxyHandler({})).open(url, timeout=10) as answer:
        found = json.load(answer)["data"]["result"]
    return {
        " ".join(value for __, value in sorted(each["metric"].items())): float(
            (each["values"][-1] if over_time else each["value"])[1]
        )
        for each in found
    }


@pytest.fixture(scope="module")
def query(prometheus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    for node in FLEET:
        export(folder, node)
    exporters = ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder))
    threading.Thread(target=exporters.serve_forever, daemon=True).start()
    targets = [
        {
            "targets": [f"127.0.0.1:{exporters.server_port}"],
            "labels": {"__metrics_path__": f"/{node}.txt", "instance": node},
        }
        for node in FLEET
    ]
    config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": ["rules.yml"],
        "scrape_configs": [{"job_name": "nvidia-dcgm-exporter", "static_configs": targets}],
    }
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    (folder / "rules.yml").write_text(yaml.safe_dump(RULE["spec"]))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def has_data():
        assert server.poll() is None, (folder / "log").read_text()
        try:
            return ask(port, "count(count_over_time(gpufleet:node_gpus[1m]) > 3)") == {"": len(FLEET)}
        except OSError:
            return False

    command = [prometheus, f"--web.listen-address=127.0.0.1:{port}"]
    with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stderr=log) as server:
        try:
            wait_for("Prometheus to have scraped the fleet", has_data, interval=0.3)
            yield partial(ask, port)
        finally:
            server.terminate()
            exporters.shutdown()
            exporters.server_close()


@pytest.mark.parametrize("title", PANELS)
def test_a_panel_shows_the_fleet(query, title):
    assert query(PANELS[title]["expr"], over_time=PANELS[title].get("range", False)) == EXPECTED[title]


@pytest.mark.parametrize("title", PANELS)
def test_a_panel_shows_only_the_chosen_nodes(query, title):
    shown = query(PANELS[title]["expr"], node="(old|mig)")
    assert [labels for labels in shown if "bad" in labels] == []
    assert title != "GPUs" or shown == {"": 3}


def test_every_node_can_be_chosen(query):
    variable = next(each for each in DASHBOARD["templating"]["list"] if each["name"] == "node")
    assert query(re.fullmatch(r"query_result\((.*)\)", variable["query"])[1]).keys() == FLEET.keys()
