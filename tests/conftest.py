import logging
import re

import pytest
from builders import FAST, train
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


@pytest.fixture(scope="session")
def learnt(tmp_path_factory):
    """The folder of a tiny model that finds simulated aircraft; types would take too long."""
    folder = tmp_path_factory.mktemp("learnt")
    write_simulated_set(folder / "data", images=100, size=128)
    for path in folder.rglob("*.xml"):
        path.write_text(re.sub("<name>.*</name>", "<name>$plane^$</name>", path.read_text()))
    options = "train_dataloader.dataset.epoch_views=5000", "default_hooks.screen.fewest_objects=50"
    assert train(FAST, folder / "data", folder, *options) == 0
    return folder


@pytest.fixture(scope="session", autouse=True)
def own_cache_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def caplog(caplog):
    """Quantising raises the level of NNCF's log handlers, and pytest's own is among them."""
    caplog.set_level(logging.WARNING)
    return caplog
