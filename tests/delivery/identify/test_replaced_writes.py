"""A write lands, the service is killed before it learns that, and a delete has replaced the record meanwhile."""

import pytest

from tests.lab.bridge import counts
from tests.lab.proxy import Hold

pytestmark = pytest.mark.usefixtures("either_database", "lab")
OLD, DELETE = {"Title": "old", "Genre": "old"}, {"Deleted": True}


@pytest.fixture
def interrupt(launch, lab, proxy):
    """Delivers `earlier`, interrupts a write of the title, posts `later`, and returns the API and the resumed run."""

    def run_through(earlier, later, sql=(), **config):
        service, hold = launch(**config), Hold(after=True)
        for record in earlier:
            service.api.deliver("Book", {"GUIDBook": 1, **record})
        proxy.once(lambda call: call.method == "PUT", hold)
        run = service.api.post("Book", {"GUIDBook": 1, "Title": "interrupted"}, run=True)["run"]
        assert hold.reached.wait(30)
        for record in later:
            service.api.post("Book", {"GUIDBook": 1, **record})
        service.kill()
        hold.released.set()
        for statement in sql:
            lab.sql(statement)
        service.start_after_lease()
        return service.api, service.api.wait(run)

    return run_through


@pytest.mark.parametrize(
    ("earlier", "before", "live_after_revert"),
    [
        ([OLD], {"Title": "old", "Deleted": 0}, ["old"]),
        ([OLD, DELETE], {"Title": "old", "Deleted": 1}, []),
        ([], {"Deleted": 1}, []),
    ],
    ids=["update", "restore", "create"],
)
def test_the_delete_tells_what_the_write_left(interrupt, lab, earlier, before, live_after_revert):
    api, run = interrupt(earlier, [DELETE])

    [problem], newest = api.problems(run), api.history("Book", 1)[0]
    assert (problem["code"], "new values in Title." in problem["detail"]) == ("unconfirmed_writes", True)
    assert [(row["Title"], row["Deleted"]) for row in lab.rows("Book")] == [("interrupted", 1)]
    assert (newest["run_id"], newest["sent"]) == (run["id"], {"Title": "interrupted", **DELETE})
    assert newest["before"] == before
    assert api.revert(run)["state"] == "succeeded"
    assert [row["Title"] for row in lab.rows("Book") if not row["Deleted"]] == live_after_revert


def test_a_record_that_replaces_the_delete_tells_what_the_write_left_in_other_columns(interrupt, lab):
    api, run = interrupt([OLD], [DELETE, {"Genre": "new"}])

    newest = api.history("Book", 1)[0]
    assert counts(run) == {"updated": 1}
    assert (newest["sent"], newest["before"]) == ({"Title": "interrupted", "Genre": "new"}, OLD)
    assert [(row["Title"], row["Genre"]) for row in lab.rows("Book")] == [("interrupted", "new")]


def test_the_values_of_a_row_that_the_key_matches_instead_are_not_taken_for_ours(interrupt):
    sql = ["UPDATE Book SET Deleted = 1", "INSERT INTO Book (GUIDBook, Title, Genre) VALUES ('typed', 'theirs', 'new')"]

    api, run = interrupt([OLD], [DELETE, {"Genre": "new"}], sql, MatchFields=["Genre"])

    newest = api.history("Book", 1)[0]
    assert (newest["guid"], newest["sent"]) == ("typed", {"Genre": "new"})
    assert "unconfirmed_writes" not in [problem["code"] for problem in api.problems(run)]
