import harness
import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from support import smooth

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Every test works in an empty folder of its own."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def faults(tmp_path_factory):
    return harness.build_fault_library(tmp_path_factory.mktemp("faults"))


@pytest.fixture
def volume(folder):
    """in.f32, which `support.COMPRESS` cuts into 10 tiles."""
    values = smooth((38, 60, 70), np.float32)
    values.tofile("in.f32")
    return values
