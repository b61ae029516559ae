import pytest


@pytest.fixture
def meadow(lab):
    return lab
