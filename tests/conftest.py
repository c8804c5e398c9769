import os
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import write_table

# By default jsonargparse warns only once, and Lightning's own calls would use that up.
os.environ["JSONARGPARSE_DEPRECATION_WARNINGS"] = "all"


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real recordings in ../shared/data are absent")
    return folder


@pytest.fixture
def yunet(shared_data, monkeypatch):
    """The real face detector, from a file, so that nothing is downloaded."""
    if not (shared_data / "models" / "face_detection_yunet_2023mar.onnx").is_file():
        pytest.skip("the YuNet file in ../shared/data/models is absent")
    monkeypatch.setenv("FRAMESCORE_MODELS", str(shared_data / "models"))


@pytest.fixture
def disc_detector(monkeypatch):
    """In place of YuNet's network, something that takes each coloured disc for a face."""
    from simulated_faces import detect_discs

    monkeypatch.setattr("framescore.media.face_detector.pinned_file", lambda *_: "")
    monkeypatch.setattr("framescore.media.face_detector.FaceDetector._detect", detect_discs)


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


@pytest.fixture(scope="session")
def corpora(tmp_path_factory):
    """Manifests of tiny simulated corpora with every modality, by task, and one of `phones`."""
    folder = tmp_path_factory.mktemp("corpora")
    speech = import_module("speechdet.demo.corpus").simulate(folder / "speechdet", 4, seconds=14)
    rated = import_module("emotion.demo.corpus").simulate(folder / "emotion", people=4, seconds=14)
    rows, rng = pd.read_csv(rated), np.random.default_rng(0)
    for name in rows.id:
        write_table(rated.parent / f"{name}.csv", 25, a=rng.random(350), b=rng.random(350))
    rows.assign(features=rows.id + ".csv").to_csv(rated, index=False)
    return {"speechdet": speech, "emotion": rated, "phones": rated.parent / "phones/manifest.csv"}
