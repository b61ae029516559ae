import itertools

import pytest

from tests.clone.copies import Copy

_numbers = itertools.count()


def pytest_itemcollected(item):
    if "lab" in item.fixturenames:
        item.add_marker("slow")


@pytest.fixture
def meadow(lab):
    """The sandbox has neither pages nor counts."""
    return lab


@pytest.fixture
def sqlite(tmp_path, lab):
    with Copy(f"sqlite:///{tmp_path}/clone.db", lab) as copy:
        yield copy


@pytest.fixture
def postgresql(postgres, lab):
    with Copy(postgres.new_database(), lab) as copy:
        yield copy


@pytest.fixture
def mariadb(lab):
    name = f"clone{next(_numbers)}"
    lab.sql(f"CREATE DATABASE {name}")
    with Copy(f"mysql://root@127.0.0.1:{lab.db_port}/{name}", lab) as copy:
        yield copy
    lab.sql(f"DROP DATABASE {name}")


@pytest.fixture(params=["sqlite", "postgresql", "mariadb"])
def copy(request):
    return request.getfixturevalue(request.param)
