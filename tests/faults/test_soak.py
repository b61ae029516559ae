import pytest

from tests.faults.soak import KINDS, Soak

pytestmark = pytest.mark.slow


@pytest.mark.timeout(900)
def test_nothing_is_lost_duplicated_or_mislinked_through_every_kind_of_fault(lab, either_database, tmp_path):
    with Soak(lab, either_database, tmp_path, seed=1) as soak:
        soak.run(keys=2400, faults=len(KINDS))

        assert soak.injected.keys() >= set(KINDS)
        assert soak.faults_found() == []
        lab.sql("UPDATE `Order` SET IDCustomer = 0 WHERE NOT Deleted LIMIT 1")
        assert len(soak.faults_found()) == 2, "the judge must see a wrong link"
