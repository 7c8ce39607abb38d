"""Input past a limit, through the playbooks."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings import limits


@pytest.mark.slow
@pytest.mark.parametrize("playbook", ["site", "migrate"])
def test_too_many_hosts_are_refused_before_any_is_contacted(play, playbook, tmp_path):
    # In a group, since Ansible takes quadratic time to load hosts that have none.
    (tmp_path / "many.ini").write_text(f"[many]\ngpu[0:{limits.HOSTS}]\n")
    run = play(playbook, [], "-imany.ini")
    assert (run.status, run.calls) == (2, [])
    assert "[input_too_large] The play has 50,001 hosts" in run.output


def test_counting_the_hosts_does_not_depend_on_the_first_ones_variables(play):
    run = play("verify", {"first": {"ansible_user": "{{ undefined_user }}"}, "second": {}}, "--check")
    assert "private_plan" in {call["module"] for call in run.calls}
