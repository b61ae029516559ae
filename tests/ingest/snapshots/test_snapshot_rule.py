"""The central rule of snapshots. It is in the quick run, which leaves out `test_snapshots.py`."""

from tests.ingest.events.senders import tally
from tests.lab.bridge import counts
from tests.lab.typed_rows import customer, live, type_in


def test_a_snapshot_deletes_the_systems_other_rows_unless_it_looks_cut_short(serve, meadow):
    type_in(meadow, "Customer", {"Name": "typed"})
    bridge, customers = serve(), [customer(number, Name=f"N{number:02}") for number in range(12)]
    bridge.deliver("Customer", customers)

    cut = bridge.post("Customer", customers[:1], snapshot=True, run=True)
    assert (tally(cut)["held"], counts(bridge.wait(cut["run"]))) == (11, {"unchanged": 1, "waiting": 11})

    whole = bridge.post("Customer", customers[:11], snapshot=True, run=True)
    assert counts(bridge.wait(whole["run"])) == {"unchanged": 11, "deleted": 1}
    assert sorted(name for (name,) in live(meadow, "Name")) == [*(kept["Name"] for kept in customers[:11]), "typed"]
