"""A variable that is refused keeps its secrets, in the output, the results and the reports."""

import json

SECRET = "s3cretN"
AS_TEXT = f"driver:\n  env:\n    - name: NGC_API_KEY\n      value: {SECRET}\n"
ENV = [{"name": "NGC_API_KEY", "value": SECRET}]


def test_an_audit_refuses_values_without_showing_them(play, tmp_path):
    hosts = {
        "text": {"operator_handoff_values": AS_TEXT},
        "list": {"operator_handoff_values": ENV},
        "broken": {"operator_handoff_values": f"{AS_TEXT}note: {{{{ $labels.node }}}}"},
        "undefined": {"operator_handoff_values": "{{ mine }}", "mine": {"env": ENV, "note": "{{ absent }}"}},
    }
    run = play("audit", hosts, "-vvv", audit_report_dir="out")
    reports = {file.name: file.read_text() for file in (tmp_path / "out").iterdir()}
    assert SECRET not in run.output + json.dumps(run.results) + reports["report.json"] + reports["report.html"]
    findings = {host: entry["findings"][0] for host, entry in json.loads(reports["report.json"])["nodes"].items()}
    assert {finding["code"] for finding in findings.values()} == {"setting_invalid"}
    assert findings["undefined"]["message"] == "operator_handoff_values uses the undefined variable absent."


def test_a_roles_own_argument_check_shows_no_values(play):
    hosts = {
        "text": {"operator_handoff_values": AS_TEXT},
        "json": {"operator_handoff_values": json.dumps({"env": ENV})[:-1]},
        "list": {"operator_handoff_values": ENV},
        "secrets": {"operator_handoff_pull_secrets": {"auths": ENV}},
        "items": {"operator_handoff_pull_secrets": ENV},
        "chart": {"operator_handoff_chart": {"env": ENV}},
    }
    run = play([{"hosts": "all", "gather_facts": False, "roles": ["gpufleet.nvidia.operator_handoff"]}], hosts, "-vvv")
    assert run.output.count("failed=1") == len(hosts)
    assert SECRET not in run.output


def test_a_command_in_place_of_a_hook_is_not_shown(play):
    run = play("migrate", ["gpu"], node_migration_before_drain=f"curl https://hooks.example/{SECRET}")
    assert "node_migration_before_drain names no file" in run.output
    assert SECRET not in run.output


def test_files_for_git_hold_env_values_that_no_output_shows(play, tmp_path):
    desired = {"operator_handoff_delivery": "files", "operator_handoff_output_dir": "out"}
    values = {"operator": {"env": [{"name": "SITE", "value": SECRET}]}}
    run = play("handoff", ["gpu"], "-vvv", "--diff", operator_handoff_values=values, **desired)
    assert (run.status, SECRET in run.output) == (0, False)
    assert SECRET in (tmp_path / "out/values.yaml").read_text()
