import functools

import pytest

from tests.serving.models import fitted


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Gives the path of a model's export, by its name in `models`."""
    folder = tmp_path_factory.mktemp("exports")

    @functools.cache
    def path_of(name):
        fitted(name)[0].export(path := folder / f"{name}.lattice")
        return path

    return path_of
