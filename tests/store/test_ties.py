"""The map stores how each key came by its row."""

from contextlib import closing

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import text

from app.store import Database
from tests.lab.bridge import ROOT, counts
from tests.lab.typed_rows import BY_EMAIL

TIES = {
    "new": "created",
    "found": "adopted",
    "ada": "matched",
    "given": "bound",
    "_GUID:named-row": "addressed",
    "_GUID:brand-new": "created",
}


def ties(url):
    with closing(Database(url)) as database, database.reading() as connection:
        return dict(connection.execute(text("SELECT key, tie FROM guid_map")).all())


@pytest.fixture
def delivered(serve, lab, either_database):
    bridge = serve(**BY_EMAIL)
    for row in [("INTG-DEF-E-Customer-found", ""), ("typed-in", "ada@x"), ("bound-row", ""), ("named-row", "")]:
        lab.sql("INSERT INTO Customer (GUIDCustomer, Email) VALUES (%s, %s)", *row)
    bridge.http.put(f"{bridge.entity('Customer')}/guid-map", json=[{"key": "given", "guid": "bound-row"}])
    keyed = [{"GUIDCustomer": key, "Email": f"{key}@x"} for key in ("new", "found", "ada", "given")]
    addressed = [{"_GUIDCustomer": guid, "Name": guid} for guid in ("named-row", "brand-new")]
    assert counts(bridge.deliver("Customer", keyed + addressed)) == {"created": 2, "updated": 4}
    return bridge


def test_each_way_to_a_row_has_its_tie_which_later_writes_keep(delivered, serve, either_database):
    assert counts(delivered.deliver("Customer", {"_GUIDCustomer": "brand-new", "Name": "again"})) == {"updated": 1}
    again = [{"GUIDCustomer": key, "Name": "again"} for key in ("new", "found", "ada", "given")]
    assert counts(delivered.deliver("Customer", again)) == {"updated": 4}
    serve.stop()

    assert ties(either_database) == TIES


def test_the_migration_works_out_the_same_ties(delivered, serve, either_database):
    serve.stop()
    with closing(Database(either_database)) as database, database.writing("test") as connection:
        connection.execute(text("ALTER TABLE guid_map DROP COLUMN tie"))
        connection.execute(text("UPDATE alembic_version SET version_num = '0008'"))
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(ROOT / "alembic"))
        command.upgrade(config, "0009")

    assert ties(either_database) == TIES


def test_a_snapshot_removes_a_row_that_an_address_created_though_no_history_is_kept(serve, lab):
    bridge = serve(HistoryDays=0)
    lab.sql("INSERT INTO Customer (GUIDCustomer) VALUES ('named-row')")
    bridge.deliver("Customer", [{"_GUIDCustomer": guid, "Name": guid} for guid in ("named-row", "brand-new")])

    bridge.wait(bridge.post("Customer", {"GUIDCustomer": 1}, snapshot=True, run=True)["run"])

    assert lab.sql("SELECT GUIDCustomer FROM Customer WHERE Deleted") == [{"GUIDCustomer": "brand-new"}]
