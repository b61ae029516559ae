import pytest

from tests.operating.causes import Receiver


@pytest.fixture
def receiver():
    with Receiver().running() as running:
        yield running
