"""nvidia-peermem across the reboot of an upgrade or a rollback, on an invented host where it does not load."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.codes.driver import PEERMEM_MISSING
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import PEERMEM_AT_BOOT


@pytest.fixture
def host(world, monkeypatch):
    operate, failure = world.operate, {**PEERMEM_MISSING.refusal("Invented.", "").as_result(), "failed": True}
    monkeypatch.setattr(world, "operate", lambda *call: failure if call[1] == "load_peermem" else operate(*call))
    return world.add("a")


def test_a_new_driver_without_it_keeps_the_node_out_until_a_rollback(world, host):
    world.before("reboot", lambda: host.files.update({PEERMEM_AT_BOOT: ""}))
    job = world.run("upgrade")
    assert (job.codes("a"), world.is_cordoned("a")) == (["peermem_missing"], True)
    assert (world.run("rollback").texts["a"], host.loaded) == ("rolled back", "old")


def test_a_rollback_names_it_and_still_ends(world, host):
    world.run("migrate")
    host.files[PEERMEM_AT_BOOT] = ""
    job = world.run("rollback")
    assert (job.texts["a"], job.has_said("[peermem_missing]"), world.is_cordoned("a")) == ("rolled back", True, False)
