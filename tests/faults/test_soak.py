from contextlib import nullcontext

import pytest

from tests.faults.soak import Soak
from tests.lab import postgres as postgresql

pytestmark = pytest.mark.slow


@pytest.mark.timeout(900)
def test_nothing_is_lost_duplicated_or_mislinked_through_every_kind_of_fault(lab, database_kind, tmp_path):
    if database_kind == "postgresql" and (reason := postgresql.missing()):
        pytest.skip(reason)
    own_server = postgresql.Postgres() if database_kind == "postgresql" else nullcontext()
    with own_server as postgres, Soak(lab, postgres, tmp_path, seed=1) as soak:
        soak.run(keys=1600, faults=len(soak.kinds))

        assert soak.injected.keys() >= set(soak.kinds)
        assert soak.faults_found() == []
        lab.sql("UPDATE `Order` SET IDCustomer = 0 WHERE NOT Deleted LIMIT 1")
        assert len(soak.faults_found()) == 2, "the judge must see a wrong link, against the posts and the history"
