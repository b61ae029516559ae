import pytest


@pytest.fixture(autouse=True)
def on_both_databases(either_database):
    return either_database


@pytest.fixture
def meadow(lab):
    return lab
