import pytest

from tests.support.programs import debian_program
from tools import conda


@pytest.fixture(scope="session")
def promtool():
    """Debian's build: conda-forge's prometheus package has no promtool."""
    return debian_program("promtool", "trixie")


@pytest.fixture(scope="session")
def prometheus():
    return conda.install("prometheus", ["prometheus"]) / "bin/prometheus"
