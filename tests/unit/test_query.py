"""A query that no entry can match as it is meant is refused, and any other is evaluated."""

import json

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import as_facts, observe_node
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.audit import AuditSettings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.migration import MigrationSettings

from tests.support.audit import ServedFleet
from tests.support.machine import A100


@pytest.mark.parametrize(
    ("query", "told"),
    [
        ("stauts == 'error'", "no field stauts.*Did you mean status"),
        ('status == "error"', "no field error.*single quotes: 'error'"),
        ("status == 'broken'", "status is never 'broken'.*error, not_checked, warning, ok, passed_over"),
        ("'Error' != status", "status is never 'Error'"),
        ("status == `broken`", "status is never 'broken'"),
        ("name == 'a' || !(layers.drivers.status == 'ok')", "no field drivers"),
        ("layers.driver.owner == 'host'", "owner is never 'host'.*packages"),
        ("layers.*.status | contains(@, 'broken')", "never 'broken'"),
        ("values(layers)[?status == 'waits']", "never 'waits'"),
        ("first_fault == 'gpu_lots'", "never 'gpu_lots'.*Did you mean gpu_lost"),
        ("findings[?code == 'version_drift']", "never 'version_drift'"),
        ("findings[?sevrity == 'error']", "no field sevrity"),
        ("findings[0].cod", "no field cod"),
        ("findings[:2].cod", "no field cod"),
        ("findings.code == 'gpu_lost'", r"findings is a list.*findings\[\?code"),
        ("findings[].code == 'gpu_lost'", "is a list, and never equal to a text.*contains"),
        ("contains(findings[].code, 'lost')", "never 'lost'"),
        ("contains(['error', 'broken'], status)", "never 'broken'"),
        ('contains(`["error", "broken"]`, status)', "never 'broken'"),
        ("starts_with(status, 'brok')", "starts_with.*'brok'"),
        ("facts.gpu_count == '8'", "is a number, and never equal to a text.*backticks"),
        ("facts.gpu_count < '8'", "is a number"),
        ("facts.driver_version == `580.95`", "is a text, and never equal to a number"),
        ("facts.os.id == 'ubuntu'", "os is a text"),
        ("facts[?gpu_count > `1`]", "facts is not a list"),
        ("length(findings[?layer == 'drivers']) > `0`", "never 'drivers'"),
        ("sort_by(findings, &kode)", "no field kode"),
        ("{s: status}.s == 'fine'", "never 'fine'"),
        ("not_null(first_fault, 'none') == 'gpu_lots'", "never 'gpu_lots'"),
        ("status == 'ok' && lenght(findings)", "no function lenght.*Did you mean length"),
        ("status == null", "no field null.*backticks"),
        ("(" * 5000 + "status" + ")" * 5000, "nested too deeply"),
    ],
    ids=lambda text: text[:40],
)
def test_an_impossible_audit_query_is_refused_before_any_host_is_read(query, told):
    with pytest.raises(Refusal, match=f"setting_invalid.*audit_query.*{told}"):
        AuditSettings(query=query).selection()


@pytest.mark.parametrize(
    ("query", "kept"),
    [
        ("layers.driver.owner == 'operator' && status != 'ok'", False),
        ("status == 'not_checked' || first_fault == `null`", True),
        ("contains(['a', 'b'], name) && facts.gpu_count >= `1`", True),
        ("contains(facts.gpus, 'A100') && facts.driver_version > '570'", True),
        ("findings[?starts_with(code, 'gpu_')] | length(@) == `0`", True),
        ("findings == `[]` && contains(layers.*.owner, 'kubelet')", True),
        ("not_null(first_fault, 'none') == 'none'", True),
        ("(first_fault || 'none') == 'none'", True),
        ("contains(keys(facts), 'os') && to_number(facts.driver_version) == `1`", False),
        ("[findings[].code, ['x']][] | contains(@, 'x')", True),
        ("!contains(map(&code, findings), 'gpu_lost')", True),
        ("layers.driver.status == layers.runtime.status", True),
    ],
)
def test_a_possible_audit_query_is_evaluated(query, kept):
    fleet = ServedFleet()
    fleet.serve("a")
    assert bool(fleet.report(query)["nodes"]) is kept


@pytest.mark.parametrize(
    ("query", "told"),
    [
        ("nothing", "no field nothing"),
        ("pci.gpus[?architecture != 'Hopper']", "Did you mean hopper"),
        ("system.os_version == `24.04`", "is a text"),
        ("driver.owner == 'host'", "never 'host'"),
        ("kubelet.running == 'true'", "is a boolean"),
    ],
)
def test_an_impossible_migration_query_is_refused(query, told):
    with pytest.raises(Refusal, match=f"node_migration_query.*{told}"):
        MigrationSettings(query=query).selection()


def comparisons(value, path=""):
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from comparisons(inner, f"{path}{'.' * bool(path)}{json.dumps(key)}")
    elif isinstance(value, list) and value:
        yield from comparisons(value[0], f"{path}[0]")
    else:
        yield "{} == `{}`".format(path, json.dumps(value).replace("`", "\\`"))


def test_every_fact_that_a_host_has_can_be_asked_for(machine):
    machine.add_device(A100)
    machine.working_driver()
    fleet = ServedFleet()
    fleet.serve("a").taints.append({"key": "team", "effect": "NoSchedule"})
    subjects = {
        MigrationSettings: json.loads(json.dumps(as_facts(observe_node(machine, 30, details=True)))),
        AuditSettings: fleet.report()["nodes"]["a"],
    }
    for settings, facts in subjects.items():
        assert settings(query=" && ".join(comparisons(facts))).selection().selects(facts)
