import pytest


@pytest.fixture(autouse=True)
def on_both_databases_and_the_real_meadow(either_database, lab):
    return either_database
