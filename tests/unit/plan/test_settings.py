from dataclasses import fields
from pathlib import Path

import pytest
import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.audit import AuditSettings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.handoff import GROUPS as HANDOFF_GROUPS
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.migration import MigrationSettings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import GROUPS, read_groups, read_settings

from tools.reference import catalogue

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize(
    ("typed", "meant"), [("false", False), ("No", False), (0, False), (" YES ", True), ("", False)]
)
def test_a_permission_means_what_it_says(typed, meant):
    assert read_settings({"gpufleet_allow_reboot": typed}).gpufleet.allow_reboot is meant


@pytest.mark.parametrize("typed", [580, "580", " 580"])
def test_a_branch_may_be_a_number_or_text(typed):
    assert read_settings({"host_driver_branch": typed}).host_driver.branch == 580


@pytest.mark.parametrize(
    ("name", "typed", "allowed"),
    [
        ("gpufleet_allow_reboot", "maybe", "true or false"),
        ("gpufleet_max_unavailable", 0, "1 or more"),
        ("gpufleet_max_unavailable", "110%", "whole number"),
        ("gpufleet_driver_owner", "nvidia", "host, operator, sysext"),
        ("host_driver_branch", "580.82.07", "three digits"),
        ("host_driver_packages", ["--purge"], "name or name=version"),
        ("host_driver_packages", ["systemd-"], "name or name=version"),
        ("host_driver_module_options", {"a": "1\ninstall nvidia /bin/sh"}, "mapping"),
        ("container_toolkit_version", 1.2, "full version"),
        ("container_toolkit_repository_url", "https://me:hunter2@mirror.example", "auth.conf.d"),
    ],
)
def test_anything_else_is_refused_with_what_is_allowed(name, typed, allowed):
    with pytest.raises(Refusal, match=f"setting_invalid. {name} is .*{allowed}") as refused:
        read_settings({name: typed})
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize(
    "role",
    [
        "host_driver",
        "container_toolkit",
        "node_maintenance",
        "operator_handoff",
        "node_migration",
        "audit",
        "sysext_guard",
    ],
)
def test_defaults_specs_and_settings_agree(role):
    of_role = {"operator_handoff": HANDOFF_GROUPS, "node_migration": [MigrationSettings], "audit": [AuditSettings]}
    groups = [(role, group) for group in of_role.get(role) or [GROUPS[role]]]
    defaults = yaml.safe_load((ROOT / "roles" / role / "defaults/main.yml").read_text())
    spec = yaml.safe_load((ROOT / "roles" / role / "meta/argument_specs.yml").read_text())
    options = spec["argument_specs"]["main"]["options"]
    shared = {f"gpufleet_{setting.name}" for setting in fields(GROUPS["gpufleet"])}
    assert set(options) == shared | {f"{role}_{setting.name}" for __, group in groups for setting in fields(group)}
    shown = {name: options.pop(name).get("default") for name in shared}
    assert read_groups(shown, [("gpufleet", GROUPS["gpufleet"])]) == [GROUPS["gpufleet"]()]
    assert defaults == {name: option.get("default") for name, option in options.items() if not option.get("required")}
    assert read_groups(defaults, groups) == read_groups({}, groups)
    required = {name: option["choices"][0] for name, option in options.items() if option.get("required")}
    assert ArgumentSpecValidator(options).validate({**defaults, **required}).error_messages == []
    for name, option in options.items():
        for choice in option.get("choices", ()):
            assert choice in [
                getattr(each, name.removeprefix(f"{role}_"), None) for each in read_groups({name: choice}, groups)
            ]


def test_each_code_is_defined_once():
    names = [code.name for code in catalogue()]
    assert len(names) == len(set(names)) > 40
