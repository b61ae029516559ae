import pytest

from tests.lab.bridge import counts
from tests.lab.proxy import Hold
from tests.lab.shop import TREE, guid, live_rows, monday, tuesday

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("either_database", "lab")]

TUESDAY = {"created": 9, "updated": 5, "deleted": 2}
UNDONE = {"deleted": 10, "updated": 5, "created": 1}


def typed_monday(bridge, lab):
    monday(bridge)
    lab.sql("""UPDATE Customer SET Tier = 'typed', Preferences = '"text"' WHERE Name = 'bob'""")
    lab.sql("UPDATE `Order` SET PlacedAt = '2020-01-02 03:04:05', Total = NULL")
    return live_rows(lab)


def killed_at(service, proxy, nth, **request):
    hold = Hold(after=True)
    proxy.calls.clear()
    proxy.once(lambda call: len(proxy.writes) == nth, hold)
    run = service.api.start(**request)
    assert hold.reached.wait(30)
    service.kill()
    hold.released.set()
    service.start_after_lease()
    return service.api.wait(run)


def test_a_revert_puts_everything_back_and_can_itself_be_reverted(serve, lab, proxy):
    bridge = serve(**TREE)
    before = typed_monday(bridge, lab)
    drifts, kept = bridge.reconcile(), bridge.find("Order", 1)["kept"]
    tuesday(bridge)
    run = bridge.run()
    after, writes = live_rows(lab), len(proxy.writes)
    dry = bridge.revert(run, dry_run=True)
    assert (counts(run), len(proxy.writes)) == (TUESDAY, writes)

    reverted = bridge.revert(run)

    assert (bridge.problems(reverted), counts(reverted), counts(dry), live_rows(lab)) == ([], UNDONE, UNDONE, before)
    assert (bridge.reconcile(), bridge.find("Order", 1)["kept"]) == (drifts, kept)
    assert (bridge.find("Order", 4)["state"], bridge.find("Order", 4)["kept"]) == ("deleted", None)
    assert (bridge.problems(bridge.revert(reverted)), live_rows(lab)) == ([], after)
    assert bridge.find("Order", 1)["kept"]["GUIDCustomer"] == "zed"


@pytest.mark.parametrize("nth", [1, 3, 5, 7, 8, 12, 17, 19])
def test_a_run_and_its_revert_may_both_be_killed_midway(launch, lab, proxy, nth):
    service = launch(**TREE, Meadow={"Concurrency": 1})
    before = typed_monday(service.api, lab)
    tuesday(service.api)

    run = killed_at(service, proxy, nth)
    reverted = killed_at(service, proxy, min(nth, 18), kind="revert", run=run["id"])

    assert (counts(run), counts(reverted), live_rows(lab)) == (TUESDAY, UNDONE, before)


def test_a_row_that_has_changed_since_needs_force_and_other_columns_do_not_count(serve, lab):
    bridge, keys = serve(), ["typed", "posted", "deleted", "other column"]
    bridge.deliver("Customer", [{"GUIDCustomer": key, "Name": "good", "Email": key} for key in keys])
    run = bridge.deliver("Customer", [{"GUIDCustomer": key, "Name": "bad"} for key in [*keys, "annotated"]])
    lab.sql("UPDATE Customer SET Name = 'typed' WHERE Email = 'typed'")
    lab.sql("UPDATE Customer SET Notes = 'by hand' WHERE Email = ''")
    later = {"posted": {"Name": "newer"}, "deleted": {"Deleted": True}, "other column": {"Tier": "Gold"}}
    bridge.deliver("Customer", [{"GUIDCustomer": key, **fields} for key, fields in later.items()])

    reverted = bridge.revert(run)

    assert {problem["key"]: (problem["code"], problem["field"]) for problem in bridge.problems(reverted)} == {
        "typed": ("changed_since", "Name"),
        "posted": ("changed_since", "Name"),
        "deleted": ("changed_since", None),
        "annotated": ("changed_since", "Notes"),
    }
    assert bridge.find("Customer", "other column")["kept"] == {
        "GUIDCustomer": "other column",
        "Name": "good",
        "Email": "other column",
        "Tier": "Gold",
    }
    assert counts(bridge.revert(run, force=True)) == {"updated": 3, "unchanged": 1, "deleted": 1}
    assert ([row["Name"] for row in live_rows(lab).values()], bridge.reconcile()) == (["good"] * 4, [])


@pytest.mark.parametrize("dry_run", [True, False])
def test_a_created_row_stays_while_a_later_record_links_to_it_and_so_does_its_parent(serve, lab, dry_run):
    bridge = serve(**TREE)
    tree = [{"GUIDCategory": key, "GUIDParentCategory": parent.strip()} for key, parent in ("a ", "ba", "c ", "dc")]
    run = bridge.deliver("Category", tree)
    bridge.deliver("Product", [{"GUIDProduct": 1, "GUIDCategory": "b"}, {"GUIDProduct": 2, "GUIDCategory": "d"}])
    bridge.deliver("Product", {"GUIDProduct": 2, "Deleted": True})

    reverted = bridge.revert(run, dry_run=dry_run)

    assert counts(reverted) == {"deleted": 2, "failed": 2}
    assert {problem["key"]: problem["detail"].partition(" links")[0] for problem in bridge.problems(reverted)} == {
        "b": 'Product "1"',
        "a": 'Category "b"',
    }
    assert bridge.revert(run, force=True)["state"] == "succeeded"
    assert list(live_rows(lab)) == [guid("Product", 1)]


def test_runs_are_reverted_one_after_another_back_to_nothing(serve, lab):
    bridge = serve()
    runs = [
        bridge.deliver("Customer", {"GUIDCustomer": 1, **fields})
        for fields in ({"Name": "a"}, {"Tier": "b"}, {"Name": "c"})
    ]

    assert [counts(bridge.revert(run)) for run in reversed(runs)] == [{"updated": 1}, {"updated": 1}, {"deleted": 1}]
    assert (live_rows(lab), counts(bridge.repair())) == ({}, {"unchanged": 1})


def test_after_a_revert_the_same_record_is_delivered_again(serve, lab):
    bridge = serve()
    bridge.deliver("Book", {"GUIDBook": 1, "Title": "good"})
    bridge.revert(bridge.deliver("Book", {"GUIDBook": 1, "Title": "bad"}))
    assert counts(bridge.deliver("Book", {"GUIDBook": 1, "Title": "bad"})) == {"updated": 1}


def test_a_link_goes_back_to_its_old_parent_under_that_parents_new_id(serve, lab):
    bridge = serve()
    bridge.post("Customer", [{"GUIDCustomer": key} for key in "ab"])
    bridge.deliver("Order", {"GUIDOrder": 1, "GUIDCustomer": "a"})
    run = bridge.deliver("Order", {"GUIDOrder": 1, "GUIDCustomer": "b"})
    lab.sql("DELETE FROM Customer WHERE GUIDCustomer LIKE '%%-a'")
    bridge.repair()

    bridge.revert(run)

    assert (live_rows(lab)[guid("Order", 1)]["IDCustomer"], bridge.reconcile()) == (guid("Customer", "a"), [])


def test_a_revert_keeps_to_its_entities_and_to_the_delete_guard(serve, lab):
    bridge = serve(MaxDeleteFraction=0.5)
    bridge.post("Author", {"GUIDAuthor": 1})
    run = bridge.deliver("Book", [{"GUIDBook": n} for n in range(4)])

    assert counts(bridge.revert(run, entities=["Book"])) == {"waiting": 4}
    assert counts(bridge.revert(run, entities=["Book"], allow_deletes=True)) == {"deleted": 4}
    assert list(live_rows(lab)) == [guid("Author", 1)]


def test_what_cannot_be_reverted_is_refused_or_said(serve, lab):
    bridge = serve()
    bridge.deliver("Book", {"GUIDBook": 1, "Title": "a"})
    run, dry = bridge.deliver("Book", {"GUIDBook": 1, "Title": "b"}), bridge.run(dry_run=True)
    bodies = [
        {"kind": "revert"},
        {"run": run["id"]},
        {"repair": True},
        {"kind": "revert", "run": dry["id"]},
        {"kind": "revert", "run": "0"},
    ]
    assert [bridge.http.post("/v1/systems/default/runs", json=body).status_code for body in bodies] == [422] * 4 + [404]

    bridge.http.delete(f"{bridge.entity('Book')}/history?key=1")

    assert (
        [problem["code"] for problem in bridge.problems(bridge.revert(run, force=True))],
        lab.rows("Book")[0]["Title"],
    ) == (
        ["not_kept"],
        "b",
    )


@pytest.mark.parametrize("mistake", [{"Name": "wrong"}, {"Deleted": True}], ids=["update", "delete"])
def test_after_a_revert_the_old_record_is_unchanged_and_spares_edits(serve, lab, mistake):
    bridge, record = serve(), {"GUIDCustomer": 1, "Name": "Ada", "Email": "old@example.com"}
    bridge.deliver("Customer", record)
    lab.sql("UPDATE Customer SET Email = 'typed@example.com'")
    bridge.revert(bridge.deliver("Customer", {"GUIDCustomer": 1, **mistake}))

    assert counts(bridge.deliver("Customer", record)) == {"unchanged": 1}
    assert [(row["Name"], row["Email"], row["Deleted"]) for row in lab.rows("Customer")] == [
        ("Ada", "typed@example.com", 0)
    ]


def test_a_forced_revert_past_a_later_write_leaves_the_old_record_to_be_sent(serve, lab):
    bridge, record = serve(), {"GUIDCustomer": 1, "Name": "Ada", "Tier": "gold"}
    bridge.deliver("Customer", record)
    wrong = bridge.deliver("Customer", {"GUIDCustomer": 1, "Name": "wrong"})
    bridge.deliver("Customer", {"GUIDCustomer": 1, "Tier": "later"})
    bridge.revert(wrong, force=True)

    assert counts(bridge.deliver("Customer", record)) == {"updated": 1}
    assert [(row["Name"], row["Tier"]) for row in lab.rows("Customer")] == [("Ada", "gold")]
