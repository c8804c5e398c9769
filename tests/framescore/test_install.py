import tomllib

import jsonargparse
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support import ROOT


def test_the_constraints_pin_every_dependency_within_its_bounds():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pairs = (line.partition(";")[0].split("==") for line in lines)
    pins = {canonicalize_name(name): version for name, version in pairs}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for each in map(Requirement, project["dependencies"] + project["optional-dependencies"]["dev"]):
        assert pins[canonicalize_name(each.name)] in each.specifier, each


def test_a_deprecated_call_of_ours_is_an_error():
    parser = jsonargparse.ArgumentParser()
    with pytest.raises(DeprecationWarning):
        parser.instantiate_classes(jsonargparse.Namespace())
