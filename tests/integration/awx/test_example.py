"""The example project, as far as it can be judged without AWX or the lab."""

import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import yaml
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Finding
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.results import as_stats
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings import audit, migration
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import read_settings

from tests.support.audit import ServedFleet, checked, codes
from tests.support.runner import PROJECT, launch

ROOT, TOOLS = PROJECT.parents[1], Path(sys.executable).parent
JOBS = yaml.safe_load((PROJECT / "vars/jobs.yml").read_text())
COMMON = (*audit.ALL_VARIABLES, *migration.ALL_VARIABLES)
QUESTIONS = {each["variable"]: each for each in JOBS["questions"].values()}
ENV = {"PATH": f"{TOOLS}:{os.environ['PATH']}", "ANSIBLE_COLLECTIONS_PATH": str(ROOT / ".cache/collections")}


@pytest.mark.parametrize("name", [each for each in QUESTIONS if each not in COMMON])
def test_a_question_for_one_role_has_its_choices_and_its_default(name):
    specs = (yaml.safe_load(file.read_text()) for file in ROOT.glob("roles/*/meta/argument_specs.yml"))
    (option,) = filter(None, (spec["argument_specs"]["main"]["options"].get(name) for spec in specs))
    assert QUESTIONS[name].get("choices") == option.get("choices")
    assert QUESTIONS[name]["default"] in ("", option.get("default"))


@pytest.mark.parametrize("name", [each for each in QUESTIONS if each in COMMON])
def test_every_answer_is_a_value_and_the_default_is_the_collections(name):
    def read(**answers):
        return read_settings(answers), audit.read_audit_settings(answers), migration.read_migration_settings(answers)

    question = QUESTIONS[name]
    assert read(**{name: question["default"]}) == read()
    choices = question.get("choices", [])
    assert len({read(**{name: choice}) for choice in choices}) == len(choices)


def test_a_deadline_means_the_same_after_ansible_has_made_a_date_of_it():
    typed = "2027-01-09T05:00:00+01:00"
    given = ({"node_migration_deadline": value} for value in (typed, yaml.safe_load(typed)))
    assert {migration.read_migration_settings(each).deadline for each in given} == {1799467200}


def test_every_public_playbook_has_a_wrapper_and_a_job_template():
    public = {file.stem for file in ROOT.glob("playbooks/*.yml") if not file.stem.startswith("private_")}
    assert {template["playbook"] for template in JOBS["job_templates"]} == {*public, "commit_files"}
    for name in public:
        assert f"import_playbook: gpufleet.nvidia.{name}\n" in (PROJECT / f"{name}.yml").read_text()


def test_ansible_builder_accepts_the_execution_environment(tmp_path):
    version = yaml.safe_load((ROOT / "galaxy.yml").read_text())["version"]
    tarball = tmp_path / f"dist/gpufleet-nvidia-{version}.tar.gz"
    tarball.parent.mkdir()
    tarball.touch()
    definition = shutil.copytree(PROJECT, tmp_path / "examples/awx") / "execution-environment.yml"
    subprocess.run([TOOLS / "ansible-builder", "create", f"--file={definition}"], cwd=tmp_path, check=True)
    assert (tmp_path / "context/_build/collection" / tarball.name).exists()
    steps = next(tmp_path.glob("context/*erfile")).read_text()
    assert steps.index("/etc/pip.conf") < steps.index("$PKGMGR install") < steps.index("install kubectl helm")


def test_the_images_own_steps_take_everything_from_mirrors(tmp_path):
    """On an invented mirror and an invented root."""
    steps = yaml.safe_load((PROJECT / "execution-environment.yml").read_text())["additional_build_steps"]
    arch = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    repo, programs = tmp_path / "etc/yum.repos.d/rocky.repo", tmp_path / "usr/local/bin"
    kubectl, helm = tmp_path / f"release/v1/bin/linux/{arch}/kubectl", tmp_path / f"helm-v3-linux-{arch}.tar.gz"
    for folder in (repo.parent, programs, kubectl.parent):
        folder.mkdir(parents=True)
    repo.write_text("mirrorlist=https://list.invalid\n#baseurl=http://own.invalid/$contentdir/$releasever/BaseOS\n")
    kubectl.write_text("a program")
    with tarfile.open(helm, "w:gz") as archive:
        archive.add(kubectl, f"linux-{arch}/helm")
    for file in (kubectl, helm):
        Path(f"{file}.sha256").write_text(hashlib.sha256(file.read_bytes()).hexdigest())
    mirrors = dict.fromkeys(("ROCKY_MIRROR", "PIP_INDEX_URL", "KUBECTL_MIRROR", "HELM_MIRROR"), tmp_path.as_uri())
    env = {"PATH": os.defpath, "TMPDIR": str(tmp_path), "KUBECTL": "v1", "HELM": "v3", **mirrors}
    for step in (each for each in (*steps["prepend_base"], *steps["append_final"]) if each.startswith("RUN ")):
        script = re.sub(r"(?<=[ >])/(etc|usr)/", rf"{tmp_path}/\1/", step.removeprefix("RUN "))
        subprocess.run(["sh", "-c", script], env=env, check=True)
    assert repo.read_text() == f"#mirrorlist=https://list.invalid\nbaseurl={tmp_path.as_uri()}/$releasever/BaseOS\n"
    assert tmp_path.as_uri() in (tmp_path / "etc/pip.conf").read_text()
    assert sorted(each.name for each in programs.iterdir()) == ["helm", "kubectl"]


def test_slices_merge_and_the_results_go_out_although_the_job_fails(tmp_path):
    slices = [ServedFleet(), ServedFleet()]
    slices[0].serve("a", {"driver": [Finding("gpu_lost", "error", "It says {{ 6 * 7 }}.", "Look.")]})
    slices[1].serve("101", driver_version="550.120")
    artifacts = {}
    for number, fleet in enumerate(slices):
        artifacts |= as_stats("audit", {"awx_job_id": number}, fleet.report())["data"]
    job = launch("audit_merge", ENV, "failed", audit_report_dir=str(tmp_path), audit_fail_on="error", **artifacts)
    (merged,) = job.artifacts.values()
    assert checked(merged) == json.loads((tmp_path / "report.json").read_text())
    assert (list(merged["nodes"]), codes(merged)) == (["a", "101"], ["version_drift"])
    assert merged["nodes"]["101"]["facts"]["driver_version"] == "550.120"
    assert ("It says {{ 6 * 7 }}." in job.text, "It says 42" in job.text) == (True, False)


@pytest.mark.parametrize(("playbook", "mistake"), [("audit", {"audit_query": "facts[?"}), ("audit_merge", {})])
def test_an_audit_that_is_refused_publishes_why(tmp_path, playbook, mistake):
    (tmp_path / "hosts").write_text("a ansible_ssh_executable=false")
    job = launch(playbook, {**ENV, "ANSIBLE_INVENTORY": str(tmp_path / "hosts")}, "failed", **mistake)
    assert (codes(checked(job.results)), job.results["summary"]["error"]) == (["setting_invalid"], 1)


def test_the_first_hosts_mistake_is_only_its_own_row(tmp_path):
    hosts = ("a host_driver_branch=580.95", "b gpufleet_driver_owner={{undefined}}", "c")
    for order in (hosts, hosts[1:]):
        (tmp_path / "hosts").write_text("".join(f"{host} ansible_ssh_executable=false\n" for host in order))
        job = launch("audit", {**ENV, "ANSIBLE_INVENTORY": str(tmp_path / "hosts")}, "failed")
        faults = [entry["first_fault"] for entry in job.nodes.values()]
        assert faults == ["setting_invalid", "setting_invalid", "host_unread"][-len(order) :], job.text


def rights_of(account):
    """As (namespace, verb, resource). None is the whole cluster."""
    objects = list(yaml.safe_load_all((PROJECT / "rbac.yaml").read_text()))
    assert account in [each["metadata"]["name"] for each in objects if each["kind"] == "ServiceAccount"]
    rules = {(each["kind"], each["metadata"]["name"]): each["rules"] for each in objects if "rules" in each}
    return {
        (binding["metadata"].get("namespace"), verb, resource)
        for binding in objects
        if account in [subject["name"] for subject in binding.get("subjects", ())]
        for rule in rules[binding["roleRef"]["kind"], binding["roleRef"]["name"]]
        for verb in rule["verbs"]
        for resource in rule["resources"]
    }


def test_an_audit_only_reads_and_few_jobs_start_pods_beside_the_operator():
    accounts = {each.get("name", each["playbook"]): each["account"] for each in JOBS["job_templates"]}
    rights = {playbook: rights_of(name) for playbook, name in accounts.items() if name not in (None, "administrator")}
    assert {verb for __, verb, __ in rights["audit"]} == {"list"}
    assert {name for name, each in rights.items() if ("gpu-operator", "create", "pods") in each} == {
        "handoff as files",
        "patch",
        "repair",
        "retire",
        "rollback",
        "upgrade",
    }
    assert {name for name, account in accounts.items() if account == "administrator"} == {
        "handoff",
        "migrate",
        "upgrade with Helm",
    }
