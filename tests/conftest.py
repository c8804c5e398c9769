from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real recordings in ../shared/data are absent")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FRAMESCORE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def badges(tmp_path_factory):
    """The manifest of nine simulated people with accelerometers, in three groups."""
    from speechdet.demo.corpus import simulate

    return simulate(tmp_path_factory.mktemp("badges"), groups=3, seconds=60, with_video=False)


@pytest.fixture(scope="session")
def skin(tmp_path_factory):
    """The manifest of seven simulated people with skin conductance and six raters."""
    from emotion.demo.corpus import simulate

    return simulate(tmp_path_factory.mktemp("skin"), people=7, seconds=60, modalities=["eda"])
