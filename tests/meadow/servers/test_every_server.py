"""The same promises on every server, judged by its tables."""

import sqlite3
from contextlib import closing

import pytest

from tests.lab.bridge import counts
from tests.lab.typed_rows import codes, live

pytestmark = pytest.mark.slow

PATIENT = {"RecordPushRetryThreshold": 12}  # This is enough to outlast a server's restart.


@pytest.fixture(params=[0, 1000], ids=["batches", "singly"])
def bridge(request, serve, meadow):
    return serve(RecordThresholdForBulkUpsert=request.param, **PATIENT)


def named(entity, keys, column="Name", mark=""):
    return [{f"GUID{entity}": key, column: f"{key}{mark}"} for key in keys]


def test_load_link_update_delete_and_restore(bridge, meadow, kind):
    keys = [*map(str, range(25)), "a key, with a comma", "long " * 18 + "key", "til~de"]
    bridge.post("Product", [{"GUIDProduct": n, "GUIDCategory": key, "Price": "1.50"} for n, key in enumerate(keys)])
    assert counts(bridge.deliver("Category", named("Category", keys))) == {"created": 56}
    names = dict(live(meadow, "IDCategory", "Name", entity="Category"))
    assert sorted(names[parent] for (parent,) in live(meadow, "IDCategory", entity="Product")) == sorted(
        key[:64] for key in keys
    )

    assert counts(bridge.deliver("Category", named("Category", keys[:-2], mark="!"))) == {"updated": 26}
    assert sum(name.endswith("!") for (name,) in live(meadow, "Name", entity="Category")) == 26
    assert bridge.reconcile() == []
    assert counts(bridge.deliver("Category", [{"GUIDCategory": key, "Deleted": True} for key in keys])) == {
        "deleted": 28
    }
    assert live(meadow, entity="Category") == []

    run = bridge.deliver("Category", named("Category", ["3", "new"]))

    if kind == "2.0.22":
        assert (codes(bridge, run), live(meadow, "Name", entity="Category")) == ([("3", "cannot_restore")], [("new",)])
    else:
        assert live(meadow, "Name", entity="Category") == [("3",), ("new",)]
    assert len(meadow.rows("Category")) == 29


def test_a_refused_create_or_update_fails_alone_with_its_cause_and_again_when_reposted(bridge, meadow, kind, crashes):
    bridge.deliver("Coupon", named("Coupon", "abc", "Code"))
    records = [{"GUIDCoupon": key, "Code": code} for key, code in ("ax", "bc", "dc", "ey")]

    first = bridge.deliver("Coupon", records)
    crashes_at_first = len(crashes)
    again = bridge.run()

    assert codes(bridge, first) == codes(bridge, again) == [("b", "refused"), ("d", "refused")]
    assert all(
        any(word in problem["detail"].lower() for word in ("duplicate", "unique")) for problem in bridge.problems(first)
    )
    assert sorted(live(meadow, "Code", entity="Coupon")) == [("b",), ("c",), ("x",), ("y",)]
    assert len(crashes) == crashes_at_first == (meadow.name == "v405")
    assert counts(bridge.deliver("Coupon", records)) == {"failed": 2, "unchanged": 2}


def test_keys_that_collide_keep_their_own_rows(bridge, meadow):
    keys = ["abc", "ABC", "äbc", "abc "]

    for mark in ".!":
        bridge.deliver("Author", named("Author", keys[:2], mark=mark))
        bridge.deliver("Author", named("Author", keys[2:], mark=mark))

    assert sorted(live(meadow, "Name", entity="Author")) == sorted((f"{key}!",) for key in keys)


@pytest.mark.parametrize("trouble", ["read_only", "down"])
def test_while_the_database_is_in_trouble_records_stay_pending_and_then_arrive(serve, meadow, trouble):
    bridge = serve(RecordThresholdForBulkUpsert=0, RecordPushRetryThreshold=2)
    bridge.deliver("Customer", named("Customer", "ab"))

    with getattr(meadow.database, trouble)():
        run = bridge.deliver("Customer", named("Customer", "abc", mark="!"))

    assert (run["state"], bridge.overview("Customer")["pending"]) == ("failed", 3)
    if trouble == "read_only" and meadow.name != "v405":
        assert "read-only" in run["error"] or "locked" in run["error"]
    if meadow.server.poll() is not None:  # The older releases crash.
        meadow.start_server()
    assert bridge.run()["state"] == "succeeded"
    assert sorted(live(meadow, "Name")) == [("a!",), ("b!",), ("c!",)]


def test_matching(serve, meadow):
    emails = [f"person.{n}@example.com" for n in range(12)]
    rows = ", ".join(f"('typed-in-{n}', '{email}')" for n, email in enumerate([*emails, emails[0]]))
    meadow.sql(f'INSERT INTO "Customer" ("GUIDCustomer", "Email") VALUES {rows}')
    bridge = serve(MatchFields=["Email"])

    run = bridge.deliver(
        "Customer", [{"GUIDCustomer": n, "Email": email, "Name": "ours"} for n, email in enumerate([*emails, "new"])]
    )

    assert (counts(run), codes(bridge, run)) == ({"updated": 11, "created": 1, "failed": 1}, [("0", "ambiguous_match")])
    assert [name for (name,) in live(meadow, "Name")] == ["", *["ours"] * 11, "", "ours"]


def test_reconcile_repair_and_revert(serve, meadow, kind):
    bridge, columns = serve(), ("Name", "Active", *(() if kind == "2.0.22" else ("Preferences",)))
    records = [{"GUIDCustomer": n, "Name": f"N{n}", "Active": True, "Preferences": {"n": [n]}} for n in range(20)]
    bridge.deliver("Customer", records)
    delivered = sorted(live(meadow, *columns), key=str)
    assert bridge.reconcile() == []
    meadow.sql("""DELETE FROM "Customer" WHERE "Name" = 'N3'""")
    meadow.sql("""UPDATE "Customer" SET "Name" = 'edited' WHERE "Name" = 'N18'""")

    assert bridge.reconcile() == [("18", "row_edited", "Name"), ("3", "row_gone", "")]
    assert counts(bridge.repair()) == {"created": 1, "updated": 1, "unchanged": 18}
    assert sorted(live(meadow, *columns), key=str) == delivered
    bridge.post("Customer", [{"GUIDCustomer": n, "Name": "?", "Active": False, "Preferences": {}} for n in range(22)])
    bad = bridge.run(allow=["doubtful_change"])
    assert counts(bridge.revert(bad)) == {"updated": 20, "deleted": 2}
    assert sorted(live(meadow, *columns), key=str) == delivered


def test_a_clone_follows_the_days_edits_and_deletes(serve, meadow, kind, tmp_path):
    bridge = serve(Destination={"URL": f"sqlite:///{tmp_path}/clone.db"}, SyncDeletedRecords=True)
    bridge.deliver("Author", named("Author", range(12)))
    assert bridge.run(kind="clone", entities=["Author"])["state"] == "succeeded"
    bridge.deliver("Author", [*named("Author", [1, 12], mark="!"), {"GUIDAuthor": 2, "Deleted": True}])

    run = bridge.run(kind="clone", entities=["Author"])

    if kind == "4.0.5 with short paths":
        assert run["state"] == "failed" and "maxParamLength" in run["error"]
        return
    with closing(sqlite3.connect(tmp_path / "clone.db")) as clone:
        copied = clone.execute("SELECT IDAuthor, Name, Deleted FROM Author ORDER BY 1").fetchall()
    assert copied == [(row["IDAuthor"], row["Name"], row["Deleted"]) for row in meadow.rows("Author")]
