import pytest

from tests.support.faulty_world import FaultyWorld


@pytest.fixture
def world(monkeypatch, tmp_path):
    return FaultyWorld(monkeypatch, tmp_path)
