"""Ongoing goes by Meadow's clock, whatever ours says."""

from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

from tests.clone.copies import add_books, clone, codes
from tests.lab.bridge import counts


def dated(moment):
    async def fault(call):
        answer = await call.forward()
        del answer.headers["Date"]
        if moment:
            answer.headers["Date"] = format_datetime(moment, usegmt=True)
        return answer

    return fault


def edit(lab, book, moment):
    lab.sql("UPDATE Book SET Title = 'Edited', UpdateDate = %s WHERE IDBook = %s", f"{moment:%F %T}", book)


def test_an_edit_arrives_from_a_meadow_whose_clock_is_hours_behind(serve, lab, proxy, sqlite):
    meadow_time = datetime.now(UTC) - timedelta(hours=5)
    proxy.fault = dated(meadow_time)
    add_books(lab, 5)
    bridge = serve(**sqlite.config("Book"))
    clone(bridge)
    edit(lab, 2, meadow_time - timedelta(seconds=50))

    assert counts(clone(bridge)) == {"updated": 1}
    sqlite.assert_equal("Book")


def test_without_a_clock_every_row_is_read_and_the_run_says_so(serve, lab, proxy, sqlite):
    proxy.fault = dated(None)
    add_books(lab, 5)
    bridge = serve(**sqlite.config("Book"))
    clone(bridge)
    edit(lab, 2, datetime(2021, 1, 1, tzinfo=UTC))

    run = clone(bridge)

    assert (counts(run), codes(bridge, run)) == ({"updated": 1, "unchanged": 4}, [("no_clock", None)])
    sqlite.assert_equal("Book")
