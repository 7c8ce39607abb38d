"""Who runs kubectl and helm on the controller."""

import pytest

PERMITTED = {"gpufleet_allow_reboot": True, "host_driver_persistence": False, "container_toolkit_runtime": "none"}


def users_of(run, host="localhost") -> dict[str, bool]:
    """Whether any call of each module or program went through sudo. With sudo, kubectl and helm are in a module."""
    calls = [call for call in run.calls if call.get("host") == host and "become" in call]
    return {call["module"]: any(each["become"] for each in calls if each["module"] == call["module"]) for call in calls}


def test_become_for_all_hosts_does_not_reach_helm_on_the_controller(play):
    run = play("handoff", ["gpu"], "--check", group_vars={"ansible_become": True})
    assert (users_of(run), users_of(run, "gpu")["private_plan"]) == ({"kubectl": False, "helm": False}, True)


def test_become_as_an_extra_variable_does_not_reach_a_drain(play):
    run = play("site", ["rebooting"], faults={"cluster": "patch"}, ansible_become=True, **PERMITTED)
    assert users_of(run) == {"kubectl": False}
    assert {"get", "create", "patch"} <= {each["argv"][1] for each in run.arguments_of("kubectl")}


@pytest.mark.parametrize("place", [pytest.param("inventory", marks=pytest.mark.slow), "host_vars"])
def test_the_controller_may_ask_for_become_itself(play, tmp_path, place):
    hosts = {"gpu": {}}
    if place == "inventory":
        hosts["localhost"] = {"ansible_become": True}
    else:
        (tmp_path / "host_vars").mkdir()
        (tmp_path / "host_vars/localhost.yml").write_text("ansible_become: true")
    assert users_of(play("audit", hosts, gpufleet_hosts="gpu")) == {"private_cluster": True}
