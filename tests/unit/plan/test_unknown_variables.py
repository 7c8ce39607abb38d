"""A misspelt variable gets the nearest real name."""

import random

import pytest
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.unknown import KNOWN, unknown_variables


def advice(*names, is_audit=False):
    return [each.remedy.removeprefix("Did you mean ")[:-1] for each in unknown_variables(names, is_audit=is_audit)]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("container_toolkit_verison", "container_toolkit_version"),
        ("gpufleet_allow_reboots", "gpufleet_allow_reboot"),
        ("host_driver_flavor", "host_driver_flavour"),
        ("host_driver_allow_reboot", "gpufleet_allow_reboot"),
        ("gpufleet_drain_timeout", "node_maintenance_drain_timeout"),
        ("gpufleet_reboot", "gpufleet_allow_reboot"),
        ("operator_handoff_mig", "operator_handoff_mig_layout"),
        ("operator_handoff_replicas", "operator_handoff_sharing_replicas"),
        ("audit_reports_dir", "audit_report_dir"),
    ],
)
def test_the_nearest_name_is_suggested(typed, meant):
    assert advice(typed) == [meant]


def test_our_own_names_our_results_and_other_peoples_names_pass():
    ours = ["operator_handoff_images", "node_migration_node", "gpufleet_audit_17_json", "gpufleet_audit_merge_3"]
    assert advice(*KNOWN, *ours, "ansible_host", "node_exporter_port", 7, is_audit=True) == []


def test_no_other_roles_state_is_suggested():
    assert ["state" in each for each in advice("container_toolkit_state")] == [False]


def test_a_name_of_auditds_is_mentioned_only_by_the_audit():
    assert (advice("audit_rules"), len(advice("audit_rules", is_audit=True))) == ([], 1)


def test_a_letter_lost_or_doubled_leads_back_to_the_name():
    chance = random.Random(14)
    for name in sorted(KNOWN):
        place = chance.randrange(name.rindex("_") + 1, len(name))
        for typed in (name[:place] + name[place + 1 :], name[: place + 1] + name[place:]):
            assert advice(typed, is_audit=True) == [name], typed
