"""`render` and the published files, also on the oldest ansible-core."""

import json

import yaml

from tests.integration.text.cluster import TEXT
from tests.support.offline import DECLARED

SECRET = "s3cretN"
FILES = {"operator_handoff_output_dir": "out"}


def test_render_reaches_no_host_and_takes_the_variables_of_its_import(play, tmp_path):
    plays = [{"import_playbook": "gpufleet.nvidia.render", "vars": {**FILES, "gpufleet_declared": "{{ own }}"}}]
    hosts = {"a": {"own": DECLARED}, "b": {"own": {**DECLARED, "os": "rocky9.5"}}}
    unsafe = {"operator": {"annotations": {"note": {"__ansible_unsafe": TEXT}}}}
    run = play(plays, hosts, group_vars={"gpufleet_driver_owner": "operator", "operator_handoff_values": unsafe})
    published = json.loads(run.results["gpufleet_files_json"])["files"]
    assert (run.status, run.calls) == (0, [])
    assert {name: text for name, text in published.items() if text} == {
        each.name: each.read_text() for each in (tmp_path / "out").iterdir()
    }
    assert yaml.safe_load(published["values.yaml"])["operator"]["annotations"] == {"note": TEXT}
    assert published["objects.yaml"].count("kind: NVIDIADriver") == 2


def test_env_values_are_published_only_on_request_and_then_by_no_task(play):
    values = {"operator": {"env": [{"name": "SITE", "value": SECRET}]}}
    desired = {**FILES, "gpufleet_declared": DECLARED, "operator_handoff_values": values}
    withheld = play("render", ["a"], "-vvv", "--diff", **desired)
    assert SECRET not in withheld.output + json.dumps(withheld.results)
    assert "operator_handoff_publish_env" in json.loads(withheld.results["gpufleet_files_json"])["error"]
    asked = play("render", ["a"], "-vvv", "--diff", operator_handoff_publish_env=True, **desired)
    assert SECRET in asked.results["gpufleet_files_json"]
    assert SECRET not in asked.output.partition("CUSTOM STATS")[0]
