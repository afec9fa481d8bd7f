import pytest
from hypothesis import settings

import sar_aircraft.registry  # noqa: F401
from sar_aircraft.datasets.simulator import write_simulated_set

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """Ten small simulated scenes in VOC form. Tests that change them work on a copy."""
    folder = tmp_path_factory.mktemp("scenes")
    write_simulated_set(folder, images=10, size=128)
    return folder
