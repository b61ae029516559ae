"""The central rule of a revert. It is in the quick run, which leaves out `test_revert.py`."""

from tests.lab.bridge import counts
from tests.lab.typed_rows import customer, live


def test_a_revert_undoes_each_kind_of_write_and_spares_a_row_that_was_changed_since(serve, lab):
    bridge = serve()
    bridge.deliver("Customer", [customer(key, Name=key) for key in ("updated", "deleted", "edited")])
    spoilt = [customer(key, Name="spoilt") for key in ("updated", "edited", "created")]
    run = bridge.deliver("Customer", [*spoilt, customer("deleted", Deleted=True)])
    lab.sql("UPDATE Customer SET Name = 'by hand' WHERE GUIDCustomer LIKE %s", "%-edited")

    reverted = bridge.revert(run)

    assert sorted(live(lab, "Name")) == [("by hand",), ("deleted",), ("updated",)]
    assert counts(reverted) == {"updated": 2, "deleted": 1, "failed": 1}
    assert [(problem["key"], problem["code"]) for problem in bridge.problems(reverted)] == [("edited", "changed_since")]
