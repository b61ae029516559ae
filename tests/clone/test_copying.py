import httpx
import pytest

from tests.clone.copies import LONG_AGO, add_books, ask, clone, codes, is_page, page_after, retitle
from tests.lab.bridge import counts
from tests.lab.meadow import MODEL
from tests.lab.proxy import Hold


def fill(lab):
    add_books(lab, 25)
    ask(lab, "DELETE", "Book/3")
    customer = {"Name": "Zoë 🌱 'x' %s \\", "Active": True, "Notes": "a\nb " * 9000, "Preferences": {"a": [1.5, None]}}
    ask(lab, "POST", "Customer", customer)
    ask(lab, "POST", "Order", {"Total": "1234567890123456.78", "PlacedAt": "1999-12-31 23:59:59"})
    ask(lab, "POST", "Product", {"Price": "-0.10", "Stock": -2147483648})
    ask(lab, "POST", "BookAuthorJoin", {"IDBook": 1, "IDAuthor": 2})
    lab.sql("INSERT INTO Author (GUIDAuthor) VALUES ('twin-a'), ('TWIN-Á'), ('twin-a')")
    lab.sql("INSERT INTO Customer (GUIDCustomer, Active) VALUES ('all-null', 2)")


def test_a_clone_equals_meadow_row_for_row_and_a_second_walk_changes_nothing(serve, lab, copy):
    fill(lab)
    bridge = serve(**copy.config(*MODEL, PageSize=10))

    run = clone(bridge)

    assert (run["state"], counts(run), codes(bridge, run)) == ("succeeded", {"created": 33}, [])
    assert [step["entity"] for step in run["entities"]] == list(MODEL)
    copy.assert_equal(*MODEL)
    assert counts(clone(bridge, force=True)) == {"unchanged": 33}


def test_edits_deletes_and_restores_made_during_a_run_arrive_with_the_next(serve, lab, proxy, copy):
    add_books(lab, 30)
    lab.sql("UPDATE Book SET Deleted = 1 WHERE IDBook IN (4, 24)")
    bridge, hold = serve(**copy.config("Book", PageSize=10)), Hold()
    proxy.once(page_after(10), hold)
    run = bridge.start(kind="clone")
    assert hold.reached.wait(30)
    assert bridge.get(f"/v1/runs/{run['id']}")["counts"]["total"] == 30
    for tens in (0, 20):
        retitle(lab, tens + 2, "Edited")
        ask(lab, "DELETE", f"Book/{tens + 3}")
        ask(lab, "GET", f"Book/Undelete/{tens + 4}")
    hold.released.set()
    assert counts(bridge.wait(run)) == {"created": 30}

    assert counts(clone(bridge)) == {"updated": 2, "deleted": 1, "unchanged": 3}
    copy.assert_equal("Book")


def test_rows_removed_during_a_run_do_not_shift_the_pages(serve, lab, proxy, sqlite):
    add_books(lab, 30)

    async def remove(_):
        lab.sql("DELETE FROM Book WHERE IDBook <= 5")

    proxy.once(page_after(10), remove)
    clone(serve(**sqlite.config("Book", PageSize=10)))
    assert sqlite.ids("Book") == list(range(1, 31))


@pytest.mark.parametrize("mode", ["Initial", "Ongoing", "TrueUp"])
def test_cleared_values_arrive_in_every_mode(serve, lab, sqlite, mode):
    lab.sql("INSERT INTO `Order` (GUIDOrder, Total, PlacedAt, Status) VALUES ('order', 5, %s, 'open')", LONG_AGO)
    bridge = serve(**sqlite.config("Order", DefaultSyncMode=mode))
    clone(bridge)
    ask(lab, "PUT", "Order", {"IDOrder": 1, "Total": None, "PlacedAt": None, "Status": ""})
    assert counts(clone(bridge)) == {"updated": 1}
    sqlite.assert_equal("Order")


def test_a_delete_does_not_hide_a_new_row_from_initial(serve, lab, sqlite):
    add_books(lab, 3)
    bridge = serve(**sqlite.config("Book", DefaultSyncMode="Initial"))
    clone(bridge)
    ask(lab, "DELETE", "Book/1")
    add_books(lab, 1, first=4)
    assert counts(clone(bridge)) == {"created": 1, "deleted": 1, "unchanged": 2}


def test_ongoing_reads_the_overlap_and_new_ids_whatever_their_stamp(serve, lab, sqlite):
    add_books(lab, 20)
    retitle(lab, 1, "The newest stamp")
    bridge = serve(**sqlite.config("Book", OverlapSeconds=3600))
    clone(bridge)
    lab.sql("UPDATE Book SET Title = 'Late', UpdateDate = UTC_TIMESTAMP() - INTERVAL 30 MINUTE WHERE IDBook = 2")
    add_books(lab, 1, first=50)
    assert counts(clone(bridge)) == {"created": 1, "updated": 1, "unchanged": 1}
    sqlite.assert_equal("Book")


def test_true_up_finds_hard_deletes_and_unstamped_edits_that_ongoing_only_suspects(serve, lab, copy):
    add_books(lab, 30)
    bridge = serve(**copy.config("Book", PageSize=10))
    clone(bridge)
    lab.sql("DELETE FROM Book WHERE IDBook IN (1, 11, 12, 29, 30)")
    lab.sql("UPDATE Book SET Title = 'Quiet' WHERE IDBook = 5")
    run = clone(bridge)
    assert (counts(run), codes(bridge, run)) == ({}, [("counts_differ", None)])

    expected = {"deleted": 5, "updated": 1, "unchanged": 24}
    assert counts(clone(bridge, force=True, dry_run=True)) == expected
    assert counts(clone(bridge, force=True)) == expected
    copy.assert_equal("Book")


def test_a_table_without_stamps_is_kept_equal_by_ongoing(serve, lab, sqlite):
    lab.sql("INSERT INTO BookAuthorJoin (GUIDBookAuthorJoin) VALUES ('join-1'), ('join-2'), ('join-3')")
    bridge = serve(**sqlite.config("BookAuthorJoin"))
    clone(bridge)
    ask(lab, "DELETE", "BookAuthorJoin/3")
    ask(lab, "PUT", "BookAuthorJoin", {"IDBookAuthorJoin": 1, "IDBook": 7})
    assert counts(clone(bridge)) == {"updated": 1, "unchanged": 1, "deleted": 1}
    sqlite.assert_equal("BookAuthorJoin")


def test_without_sync_deleted_records_only_rows_never_copied_are_left_out(serve, lab, sqlite):
    add_books(lab, 4)
    lab.sql("UPDATE Book SET Deleted = 1 WHERE IDBook < 3")
    bridge = serve(**sqlite.config("Book", SyncDeletedRecords=False))
    assert counts(clone(bridge)) == {"created": 2, "skipped": 2}
    ask(lab, "GET", "Book/Undelete/2")
    ask(lab, "DELETE", "Book/3")
    assert counts(clone(bridge)) == {"created": 1, "deleted": 1}
    assert {row["IDBook"]: row["Deleted"] for row in sqlite.rows("Book")} == {2: 0, 3: 1, 4: 0}

    assert counts(clone(serve(**sqlite.config("Book")))) == {"created": 1, "unchanged": 3}
    sqlite.assert_equal("Book")


def test_a_server_that_caps_pages_leaves_no_gaps(serve, lab, proxy, sqlite):
    async def cap(call):
        return httpx.Response(200, json=(await call.forward()).json()[:3]) if is_page(call) else None

    add_books(lab, 20)
    proxy.fault, bridge = cap, serve(**sqlite.config("Book"))
    assert counts(clone(bridge)) == {"created": 20}
    lab.sql("UPDATE Book SET Title = 'New', UpdateDate = UTC_TIMESTAMP() WHERE IDBook > 5")
    assert counts(clone(bridge)) == {"updated": 15}
    sqlite.assert_equal("Book")


def test_a_page_larger_than_one_write_is_split_without_a_gap(serve, lab, sqlite):
    add_books(lab, 2100)
    bridge = serve(**sqlite.config("Book", PageSize=5000))
    clone(bridge)
    lab.sql("DELETE FROM Book WHERE IDBook IN (1000, 1002)")
    assert counts(clone(bridge, force=True)) == {"unchanged": 2098, "deleted": 2}
    sqlite.assert_equal("Book")


def test_max_records_per_entity_caps_the_new_rows_of_each_run(serve, lab, sqlite):
    add_books(lab, 25)
    bridge = serve(**sqlite.config("Book", PageSize=4, MaxRecordsPerEntity=10))
    run = clone(bridge)
    assert (counts(run), codes(bridge, run)) == ({"created": 10}, [("capped", None)])
    assert counts(clone(bridge, force=True)) == {"created": 10, "unchanged": 10}
    assert counts(clone(bridge)) == {"created": 5}
    sqlite.assert_equal("Book")


def test_a_dry_run_writes_nothing(serve, lab, copy, tmp_path):
    add_books(lab, 5)
    bridge = serve(**copy.config("Book"))
    assert counts(clone(bridge, dry_run=True)) == {"created": 5}
    assert not (tmp_path / "clone.db").exists()
    assert copy.tables() == []

    clone(bridge)
    retitle(lab, 1, "Edited")
    before = copy.rows("Book"), copy.sql("SELECT * FROM meadow_bridge_clone")
    assert counts(clone(bridge, dry_run=True)) == {"updated": 1}
    assert (copy.rows("Book"), copy.sql("SELECT * FROM meadow_bridge_clone")) == before
