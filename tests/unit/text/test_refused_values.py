"""What a refusal shows of the value."""

import base64
import json
from dataclasses import fields

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.audit import AuditSettings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.handoff import GROUPS as HANDOFF_GROUPS
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.migration import MigrationSettings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import GROUPS, read_groups

ALL_GROUPS = [
    *GROUPS.items(),
    *(("operator_handoff", group) for group in HANDOFF_GROUPS),
    ("node_migration", MigrationSettings),
    ("audit", AuditSettings),
]
SECRET = "s3cretN"
ENV = {"driver": {"env": [{"name": "NGC_API_KEY", "value": SECRET}]}}
KUBECONFIG = json.dumps({"users": [{"name": "admin" * 40, "user": {"client-key-data": SECRET}}]})


def refusal(**variables) -> str:
    try:
        read_groups(variables, ALL_GROUPS)
    except Refusal as refused:
        return str(refused)
    return ""


@pytest.mark.parametrize(
    "value",
    [
        f"driver:\n  env:\n    - name: NGC_API_KEY\n      value: {SECRET}\n",
        json.dumps(ENV),
        ENV,
        [ENV],
        [f"--from-literal {SECRET}"],
        {f"{SECRET} ": SECRET},
        f"bob {SECRET}",
        f"https://bob:123/{SECRET}@mirror.example",
        f"nvapi-{SECRET * 4}",
        SECRET.encode(),
    ],
)
def test_no_variable_shows_a_refused_value_that_may_hold_a_secret(value):
    text = refusal(**{f"{prefix}_{each.name}": value for prefix, group in ALL_GROUPS for each in fields(group)})
    assert text.count("[setting_invalid]") > 50
    assert SECRET not in text


@pytest.mark.parametrize(
    "name", ["operator_handoff_pull_secrets", "host_driver_signing_key", "operator_handoff_values"]
)
def test_a_short_password_in_place_of_a_name_or_path_is_not_shown(name):
    assert f"{name} is text that is not valid. The value is not shown" in refusal(**{name: SECRET})


@pytest.mark.parametrize("content", [KUBECONFIG, base64.b64encode(KUBECONFIG.encode()).decode()])
def test_a_kubeconfigs_content_in_place_of_its_path_never_reaches_kubectl(content):
    assert refusal(gpufleet_kubeconfig=content).endswith("may hold a secret. Give the file's path, not its content.")


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("gpufleet_allow_reboot", "maybe", "'maybe'"),
        ("gpufleet_max_unavailable", "110%", "'110%'"),
        ("operator_handoff_sharing", "timeslicing", "'timeslicing'"),
        ("host_driver_branch", "580.82.07", "'580.82.07'"),
        ("container_toolkit_version", 1.2, "1.2"),
        ("host_driver_packages", ["nvidia-smi", "--purge"], "a list whose entry 2 is not valid"),
        ("host_driver_module_options", {"a": 1, "b": "#"}, "a mapping whose entry 2 is not valid"),
        ("gpufleet_allow_reboot", [True], "a list"),
    ],
)
def test_a_typing_error_is_shown_or_its_place_is_named(name, value, shown):
    assert f"{name} is {shown}. " in refusal(**{name: value})


def test_a_query_that_does_not_parse_is_shown_without_its_password():
    with pytest.raises(Refusal, match="audit_query cannot be evaluated") as refused:
        AuditSettings(query=f"proxy == http://bob:{SECRET}@proxy.example").selection()
    assert SECRET not in str(refused.value)
