import pytest
import torch

from splatcli.town import TOWNS, write_town
from tests.runs import train


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU, or: python -m tests.second_device -m pytest -m gpu")


@pytest.fixture(scope="session", autouse=True)
def _spare_the_users_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NS_SPLAT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _seed_the_whole_town_from_points():
    """Stereo would double the time of most tests. Commands that run as processes keep the default."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("splatbase.capture.seeding._MOST_FOR_STEREO", 12)
        yield


@pytest.fixture(scope="session")
def town(tmp_path_factory):
    """18 photos of 64×48, half from the street and half from the air."""
    folder = tmp_path_factory.mktemp("data") / "town"
    write_town(folder, TOWNS["tiny"], depth=True)
    return folder


@pytest.fixture(scope="session", params=["dropoutgs", "crossgrad"])
def method(request):
    return request.param


@pytest.fixture(scope="session")
def finished(method, town, tmp_path_factory):
    """A finished trainer of each method. Tests must not change it or its folder."""
    return train(method, town, tmp_path_factory.mktemp("run"), steps=60)
