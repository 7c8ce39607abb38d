"""Delivery as files, on the controller's disk."""

import json
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.output_files import update_files
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.run_files import RunFiles
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._operations.files import take_artifact, write_additions
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.handoff import read_handoff_settings

WITH_ENV = "env:\n- {name: SITE, value: s3cretN}\n"


def test_files_are_written_and_removed_once_and_never_in_check_mode(tmp_path):
    (tmp_path / "old.yaml").write_text("a: 1\n")
    files = {"values.yaml": "a: é\n", "old.yaml": None, "never.yaml": None}
    foreseen = update_files(str(tmp_path), files, check_mode=True)
    assert [(each["before"], each["after"]) for each in foreseen] == [("", "a: é\n"), ("a: 1\n", "")]
    assert [update_files(str(tmp_path), files, check_mode=False) for __ in range(2)] == [foreseen, []]
    assert [each.name for each in tmp_path.iterdir()] == ["values.yaml"]


def test_a_diff_shows_no_env_value_that_comes_or_goes(tmp_path):
    for text in (WITH_ENV, "a: 1\n", WITH_ENV, None):
        (diff,) = update_files(str(tmp_path / "new"), {"values.yaml": text}, check_mode=False)
        assert ("values.yaml" in str(diff), "s3cretN" in str(diff)) == (True, False)


def test_a_directory_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(Refusal, match=r"out/values\.yaml cannot be written.*operator_handoff_output_dir"):
        update_files(str(tmp_path / "out"), {"values.yaml": "a: 1\n"}, check_mode=False)


@pytest.mark.parametrize(("has_users_values", "published"), [(True, None), (False, {"more.yaml": "a: b\n"})])
def test_additions_are_withheld_only_if_they_may_hold_a_users_env(tmp_path, has_users_values, published):
    values = {"driver": {"env": [{"name": "FOO", "value": "hunter2"}]}}
    desired = read_handoff_settings({"operator_handoff_values": values, "operator_handoff_output_dir": str(tmp_path)})[
        0
    ]
    context = SimpleNamespace(files=RunFiles(), task=SimpleNamespace(check_mode=False))
    write_additions(context, {"more.yaml": "a: b\n"}, desired, has_users_values=has_users_values)
    assert json.loads(take_artifact(context.files)["gpufleet_files_json"])["files"] == published
