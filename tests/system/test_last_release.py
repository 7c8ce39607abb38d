"""What the last release has left half done is finished by this code."""

import subprocess

import pytest

from tests.lab.commands import run as run_command
from tests.lab.commands import wait_for
from tests.lab.layout import CHECKOUT
from tests.support.fleet import REBOOT, REGISTRY, is_cordoned, run, table
from tests.support.jobs import Job
from tests.support.migration import PERMITTED, driver_owner, is_in_service, record
from tests.support.programs import leave_out

pytestmark = pytest.mark.slow
RELEASE = "ad57c6e"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The environment in which the playbooks are that release's."""
    collections = tmp_path_factory.mktemp("released")
    home = collections / "ansible_collections/gpufleet/nvidia"
    home.mkdir(parents=True)
    archive = subprocess.run(["git", "archive", RELEASE], cwd=CHECKOUT, capture_output=True, check=False)
    if archive.returncode:
        leave_out(f"this clone lacks commit {RELEASE}")
    subprocess.run(["tar", "-x", "-C", home], input=archive.stdout, check=True)
    return {"ANSIBLE_COLLECTIONS_PATH": str(collections)}


def test_a_site_run_that_was_killed_after_the_reboot(fleet, released):
    node = fleet.node("gpu1")
    boot_id = node.boot_id()
    node.run("mkdir -p /run/gpufleet; touch /run/gpufleet/module-options-changed")
    with Job(fleet, "site", "--limit=gpu1", REBOOT, env=released):
        wait_for("the reboot", lambda: node.boot_id() not in ("", boot_id))
    node.wait_until_ready()
    assert is_cordoned(fleet, node)
    assert "back in service" in run(fleet, "site", "--limit=gpu1").text
    assert not is_cordoned(fleet, node)


def test_a_migration_that_was_killed_after_the_purge(fleet, released):
    node = fleet.node("gpu1")
    run_command("ansible-playbook", "gpufleet.nvidia.handoff", REGISTRY, env={**fleet.env, **released})
    run(fleet, "verify")
    with Job(fleet, "migrate", *PERMITTED, "--limit=gpu1", env=released) as job:
        job.wait_for_step("gpu1", "toolkit")
        wait_for("the record", lambda: record(node)["step"] == "toolkit", interval=0.05)
    assert table(run(fleet, "migrate", *PERMITTED, "--limit=gpu1").text) == {"gpu1": "migrated"}
    assert (driver_owner(node), is_in_service(node)) == ("operator", True)


def test_its_audit_report_merges(fleet, released, tmp_path):
    old = ("ansible-playbook", "gpufleet.nvidia.audit", "--limit=gpu2", f"-eaudit_report_dir={tmp_path}/old")
    run_command(*old, env={**fleet.env, **released})
    run(fleet, "audit", "--limit=cpu1", f"-eaudit_report_dir={tmp_path}/new")
    text = run(fleet, "audit_merge", f"-eaudit_merge_files={tmp_path}/*/report.json").text
    assert ("gpu2" in text, "1 skipped" in text) == (True, True)
