import pytest

from tests.support.updates import Ubuntu


@pytest.fixture
def prebuilt(tmp_path):
    return Ubuntu(tmp_path, prebuilt=True)


@pytest.fixture
def dkms(tmp_path):
    return Ubuntu(tmp_path, prebuilt=False)
