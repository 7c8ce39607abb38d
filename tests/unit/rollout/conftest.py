import pytest

from tests.support.rollout import World


@pytest.fixture
def world(monkeypatch, tmp_path):
    return World(monkeypatch, tmp_path)


@pytest.fixture
def hooks(tmp_path):
    path = tmp_path / "hook.yml"
    path.write_text(
        '- {name: Hook, debug: {msg: "hook of {{ node_migration_direction }} on {{ node_migration_node }}"}}'
    )
    return {"node_migration_before_drain": str(path), "node_migration_before_uncordon": str(path)}
