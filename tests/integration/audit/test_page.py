"""report.html, also in a real browser."""

import os
import re
import shutil
import subprocess

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Finding
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_files import write_report

from tests.lab.prerequisites import install_packages
from tests.support.audit import ServedFleet

HOSTILE = '"><script>document.title="taken"</script><img src=x>{{ 6 * 7 }}'
LOST = Finding("gpu_lost", "error", f"GPU 0000:17:00.0 fell off the bus. {HOSTILE}", "Power-cycle the node.")
_QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


def page(size, directory):
    fleet = ServedFleet()
    for index in range(size):
        node = fleet.serve(f"gpu{index:04}", {"driver": [LOST]} if index % 100 == 1 else {})
        if index % 50 == 2:
            node.taints.append({"key": "team", "effect": "NoSchedule"})
    return write_report(fleet.report(), directory)


def test_text_from_a_node_stays_text(tmp_path):
    text = page(3, tmp_path).read_text()
    assert (text.count("<script>"), "<img" in text, "&lt;img src=x&gt;{{ 6 * 7 }}" in text) == (1, False, True)


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        if os.geteuid():
            pytest.skip("chromium is not installed")
        install_packages(["chromium"])
    return ["chromium", "--headless", *_QUIET.split(), *(() if os.geteuid() else ["--no-sandbox"])]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "desired", "shown"),
    [
        (3, "", 3),
        (1000, "status=error", 10),
        (1000, "code=taint_not_tolerated", 20),
        (1000, "text=GPU010&status=ok", 8),
    ],
)
def test_the_filters_work_under_the_pages_own_policy(browser, tmp_path, size, desired, shown):
    file = page(size, tmp_path)
    command = [*browser, f"--user-data-dir={tmp_path}/profile", "--dump-dom", f"{file.as_uri()}#{desired}"]
    document = subprocess.run(command, check=True, capture_output=True, text=True, timeout=120).stdout
    rows = re.findall("<tr data-status[^>]*>", document)
    assert (len(rows), sum("hidden" not in row for row in rows)) == (size, shown)
    assert (f"{shown} of {size} shown" in document, "<title>GPU fleet audit<" in document) == (True, True)
