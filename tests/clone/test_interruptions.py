import sqlite3
from contextlib import closing

import httpx
import pytest

from tests.clone.copies import add_books, clone, codes, is_page, page_after, retitle
from tests.lab.bridge import counts
from tests.lab.processes import eventually
from tests.lab.proxy import LOST, Hold


def held_at_twenty(bridge, proxy, **request):
    hold = Hold()
    proxy.once(page_after(20), hold)
    run = bridge.start(kind="clone", **request)
    assert hold.reached.wait(30)
    eventually(lambda: bridge.get(f"/v1/runs/{run['id']}")["counts"]["created"] == 20)
    return run, hold


def resume(process, proxy, run, hold):
    hold.released.set()
    proxy.calls.clear()
    process.start()
    return process.api.wait(run)


def test_a_killed_run_resumes_at_its_page_and_counts_each_row_once(launch, lab, proxy, copy):
    add_books(lab, 45)
    lab.sql("INSERT INTO Author (GUIDAuthor) VALUES ('author')")
    process = launch(**copy.config("Category", "Book", "Author", PageSize=10))
    run, hold = held_at_twenty(process.api, proxy)
    process.kill()

    run = resume(process, proxy, run, hold)

    assert (run["state"], counts(run)) == ("succeeded", {"created": 46})
    assert page_after(20)(next(filter(is_page, proxy.calls)))
    copy.assert_equal("Book", "Author")


def test_a_page_written_but_not_yet_counted_is_counted_on_resume(launch, lab, proxy, sqlite, tmp_path):
    add_books(lab, 45)
    process, hold = launch(**sqlite.config("Book", PageSize=10)), Hold()
    proxy.once(page_after(10), hold)
    run = process.api.start(kind="clone")
    eventually(lambda: process.api.get(f"/v1/runs/{run['id']}")["counts"]["created"] == 10)
    with closing(sqlite3.connect(tmp_path / "bridge.db", timeout=30)) as blocker:
        blocker.execute("BEGIN IMMEDIATE")
        hold.released.set()
        eventually(lambda: len(sqlite.ids("Book")) == 20)
        process.kill()

    assert counts(resume(process, proxy, run, hold)) == {"created": 45}


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_resumed_run_that_must_start_over_does_not_count_twice(launch, lab, proxy, sqlite, dry_run):
    add_books(lab, 45)
    process = launch(**sqlite.config("Book", PageSize=10))
    run, hold = held_at_twenty(process.api, proxy, dry_run=dry_run)
    process.kill()
    sqlite.sql('DROP TABLE IF EXISTS "Book"')
    assert counts(resume(process, proxy, run, hold)) == {"created": 45}


def test_the_run_after_a_cancelled_one_continues_it_and_catches_up_behind(serve, lab, proxy, sqlite):
    add_books(lab, 45)
    bridge = serve(**sqlite.config("Book", PageSize=10, DefaultSyncMode="Initial"))
    run, hold = held_at_twenty(bridge, proxy)
    bridge.http.post(f"/v1/runs/{run['id']}/cancel")
    run = bridge.wait(run)
    hold.released.set()
    assert (run["state"], counts(run)) == ("cancelled", {"created": 20, "remaining": 25})
    retitle(lab, 1, "Edited")

    assert counts(clone(bridge)) == {"created": 25, "updated": 1}
    sqlite.assert_equal("Book")


@pytest.mark.parametrize(
    "answer",
    [
        httpx.Response(500, json={"Error": "No"}),
        httpx.Response(200, json={"Error": "No"}),
        httpx.Response(404, json={}),
        httpx.Response(200, json={}),
        httpx.Response(200, json=[{"Title": "No ID"}]),
        httpx.Response(200, json=[{"IDBook": 12}, {"IDBook": 11}]),
    ],
)
def test_a_page_that_fails_ends_the_run_and_is_never_skipped(serve, lab, proxy, sqlite, answer):
    async def fail(call):
        return answer if page_after(10)(call) else None

    add_books(lab, 30)
    proxy.fault, bridge = fail, serve(RecordPushRetryThreshold=1, **sqlite.config("Book", PageSize=10))
    run = clone(bridge)
    assert (run["state"], counts(run)) == ("failed", {"created": 10, "remaining": 20})
    proxy.fault = None
    assert counts(clone(bridge)) == {"created": 20}
    sqlite.assert_equal("Book")


def test_a_lost_page_is_asked_for_again(serve, lab, proxy, sqlite):
    async def lose(_):
        return LOST

    add_books(lab, 30)
    proxy.once(page_after(10), lose)
    assert counts(clone(serve(**sqlite.config("Book", PageSize=10)))) == {"created": 30}


def test_true_up_removes_nothing_on_a_false_empty_page_or_while_meadows_database_is_down(serve, lab, proxy, sqlite):
    async def empty(call):
        return httpx.Response(200, json=[]) if is_page(call) else None

    async def stop(_):
        lab.stop_database()

    add_books(lab, 5)
    bridge = serve(RecordPushRetryThreshold=1, **sqlite.config("Book"))
    clone(bridge)
    proxy.fault = empty
    assert "counts 5 more rows" in clone(bridge, force=True)["error"]
    proxy.once(is_page, stop)
    assert clone(bridge, force=True)["state"] == "failed"
    assert len(sqlite.ids("Book")) == 5


def test_a_refused_row_is_reported_while_the_rest_go_on_and_is_tried_again(serve, lab, copy):
    add_books(lab, 2)
    bridge = serve(**copy.config("Book", PageSize=10))
    clone(bridge)
    copy.sql('CREATE UNIQUE INDEX one_guid ON "Book" ("GUIDBook")')
    add_books(lab, 20, first=3)
    lab.sql("UPDATE Book SET GUIDBook = 'book-1' WHERE IDBook IN (7, 15)")

    run = clone(bridge)

    assert (run["state"], counts(run)) == ("partial", {"created": 18, "failed": 2})
    assert codes(bridge, run) == [("write_refused", "7"), ("write_refused", "15")]
    assert "INSERT" not in str(bridge.problems(run))
    assert copy.rows("Book")[0]["Title"] == "Title 1"
    assert counts(clone(bridge)) == {"failed": 2}
    lab.sql("UPDATE Book SET GUIDBook = 'book-7' WHERE IDBook = 7")
    lab.sql("DELETE FROM Book WHERE IDBook = 15")
    assert counts(clone(bridge)) == {"created": 1}
    assert counts(clone(bridge)) == {}
    copy.assert_equal("Book")


def test_more_retries_than_fit_a_page_are_each_tried_once(serve, lab, sqlite):
    add_books(lab, 1)
    bridge = serve(**sqlite.config("Book"))
    clone(bridge)
    sqlite.sql("CREATE TRIGGER closed BEFORE INSERT ON Book BEGIN SELECT RAISE(ABORT, 'closed'); END")
    add_books(lab, 450, first=2)
    assert counts(clone(bridge)) == {"failed": 450}
    sqlite.sql("DROP TRIGGER closed")
    retitle(lab, 300, "Edited")
    assert counts(clone(bridge)) == {"created": 450}
    sqlite.assert_equal("Book")


def test_text_that_postgresql_cannot_hold_fails_only_its_row(serve, lab, postgresql):
    add_books(lab, 3)
    lab.sql("UPDATE Book SET Title = %s WHERE IDBook = 2", "a\0b")
    assert counts(clone(serve(**postgresql.config("Book")))) == {"created": 2, "failed": 1}


def test_of_two_clones_of_one_table_the_earlier_stops(serve, lab, proxy, sqlite):
    add_books(lab, 30)
    bridge, hold = serve(Systems={"other": {}}, **sqlite.config("Book", PageSize=10)), Hold(after=True)
    proxy.once(page_after(10), hold)
    earlier = bridge.start(kind="clone")
    assert hold.reached.wait(30)
    eventually(lambda: sqlite.ids("Book"))
    retitle(lab, 15, "Newer")
    assert clone(bridge.of("other"))["state"] == "succeeded"
    hold.released.set()
    assert "taken over" in bridge.wait(earlier)["error"]
    sqlite.assert_equal("Book")
