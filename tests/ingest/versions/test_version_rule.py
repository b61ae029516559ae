"""The central rule of versions. It is in the quick run, which leaves out `test_versions.py`."""

from tests.ingest.events.senders import table, tally
from tests.lab.typed_rows import customer


def test_a_late_post_changes_only_what_no_higher_version_has_set(serve, meadow):
    bridge = serve(Systems={"default": {"Entities": {"Customer": {"VersionField": "v"}}}})
    bridge.deliver("Customer", [customer("ada", v=10, Name="new"), customer("gone", v=10, Deleted=True)])
    late = [
        customer("ada", v=9, Name="old", Tier="gold"),
        customer("ada", v=8, Deleted=True),
        customer("gone", v=9, Name="old"),
    ]

    reply = bridge.post("Customer", late, run=True)
    bridge.wait(reply["run"])

    assert tally(reply) == {"accepted": 1, "stale": 2}
    assert table(meadow, "Customer", "Name", "Tier") == {"ada": ("new", "gold")}
