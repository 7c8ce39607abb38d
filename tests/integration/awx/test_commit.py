"""From render's artifacts to a branch of a local repository, as a workflow would run the two."""

import json
import os
import subprocess

import pytest

from tests.support.offline import environment
from tests.support.runner import launch

PATH = "sites/a"


def git(folder, *arguments):
    identity = ("-c", "user.name=a", "-c", "user.email=a@localhost")
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True)


@pytest.fixture
def origin(tmp_path):
    """With somebody's notes, and the file of a controller that is no longer used."""
    folder = tmp_path / "origin"
    (folder / PATH).mkdir(parents=True)
    for name in ("notes.md", "application.yaml"):
        (folder / PATH / name).write_text("old\n")
    for command in (("init", "--initial-branch=main"), ("add", "."), ("commit", "--message=Begin")):
        git(folder, *command)
    return folder


@pytest.fixture
def env(tmp_path):
    flux = {"operator_handoff_gitops": "flux", "operator_handoff_gitops_path": PATH, "operator_handoff_alerts": True}
    found = environment(tmp_path, {"a": {}}, **flux)
    return {**found, "PATH": f"{found['PATH']}:{os.defpath}"}


def test_the_files_are_committed_once_and_a_change_follows_on_the_same_branch(tmp_path, origin, env):
    def commit(artifacts):
        launch("commit_files", env, gitops_url=origin.as_uri(), **artifacts)
        return int(git(origin, "rev-list", "--count", "main..gpufleet"))

    artifacts = launch("render", env).artifacts
    # As where the variable is one of the GPU nodes' group, and so none of localhost's.
    assert commit({**artifacts, "operator_handoff_gitops_path": None}) == 1
    names = git(origin, "ls-tree", "--name-only", f"gpufleet:{PATH}").split()
    written = {each.name: each.read_text() for each in (tmp_path / "out").iterdir()}
    assert {name: git(origin, "show", f"gpufleet:{PATH}/{name}") for name in names} == {**written, "notes.md": "old\n"}

    def with_files(**files):
        return {"gpufleet_files_json": json.dumps({"files": files, "path": PATH})}

    assert commit(with_files(**{"images.txt": written["images.txt"]})) == 1
    assert commit(with_files(**{"drivers/nvidiadrivers.yaml": "note: '{{ 6 * 7 }}'\n"})) == 2
    assert "6 * 7" in git(origin, "show", f"gpufleet:{PATH}/drivers/nvidiadrivers.yaml")
    assert git(origin, "rev-list", "--count", "main") == "1\n"


@pytest.mark.parametrize(
    ("artifacts", "said"),
    [
        ({}, "No earlier job has published files"),
        ({"gpufleet_files_json": json.dumps({"files": None, "error": "Withheld."})}, "Withheld."),
        ({"gpufleet_files_json": json.dumps({"files": {"a": "b"}, "path": None})}, "Set operator_handoff_gitops_path"),
    ],
)
def test_without_files_the_job_says_why_and_pushes_nothing(origin, env, artifacts, said):
    job = launch("commit_files", env, "failed", gitops_url=origin.as_uri(), **artifacts)
    assert (said in job.text, git(origin, "branch", "--list", "gpufleet")) == (True, "")
