import json

from tests.support.before_migration import NOTED
from tests.support.migration import deploy_label, driver_owner, is_in_service, record, software

testinfra_hosts = ["ansible://gpu1"]


def test_packages_and_config_equal_those_before(node):
    assert software(node) == json.loads(NOTED.read_text())[node.name]


def test_both_fences_are_back_and_no_trace_is_left(host, node):
    assert [deploy_label(node, name) for name in ("driver", "container-toolkit", "operands")] == [
        "false",
        "false",
        None,
    ]
    assert (driver_owner(node), is_in_service(node), record(node)) == ("host", True, None)
    assert sorted(host.file("/var/lib/gpufleet").listdir()) == ["gpus.json", "origin.json"]


def test_the_other_node_stays_migrated(lab):
    assert driver_owner(lab.node("gpu2")) == "operator"
