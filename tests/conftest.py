import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


def pytest_configure(config):
    # Entries are named by their content, so keeping them between runs is safe, and spares compiling.
    os.environ["ANTIPHASE_CACHE"] = str(config.rootpath / ".pytest_cache" / "antiphase")


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("ANTIPHASE_DATA"):
        pytest.skip("ANTIPHASE_DATA is not set, so there are no real recordings to test on")
    return Path(os.environ["ANTIPHASE_DATA"])
