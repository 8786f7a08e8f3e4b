import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from deconfound.imports import collect_seldom

collect_seldom()
settings.register_profile(
    "seeded", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ["DVC_NO_ANALYTICS"] = "1"
os.environ["DECONFOUND_MIRROR"] = "file:///no-network-in-tests"
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # or a waiting thread takes the core of another test


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    from tests.support.models import save_model

    return save_model(tmp_path_factory.mktemp("model"))


def pytest_runtest_teardown():
    """A command that a test ran in this process hides objects from the collector, and later runs would count them."""
    gc.unfreeze()


def pytest_collection_modifyitems(items):
    """The longest tests go first, so that no worker is left with them at the end."""
    longest = ("test_tutorial", "test_cluster", "test_faults", "test_ray", "test_auto", "test_dvc")
    items.sort(key=lambda item: item.path.stem not in longest)
