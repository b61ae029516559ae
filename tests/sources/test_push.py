"""A whole export or database in one push, judged by a real Meadow's tables."""

import json
import zipfile

import pytest

from tests.cli.test_commands import totals
from tests.ingest.files.posting import columns
from tests.lab.bridge import command
from tests.sources import shop
from tests.sources.shop import MAPPINGS, TABLES

pytestmark = pytest.mark.slow


@pytest.fixture
def push(tmp_path, configure):
    def run(*arguments, **config):
        (tmp_path / ".meadow.config.json").write_text(json.dumps(configure(**{"Mappings": MAPPINGS} | config)))
        return command("push", *arguments, cwd=tmp_path)

    return run


def without(name):
    return {other: rows for other, rows in TABLES.items() if other != name}


def test_every_kind_of_source_gives_the_same_rows(lab, push, tmp_path, postgres):
    first = push("--snapshot", shop.database(tmp_path))

    assert (first.returncode, totals(first)) == (0, {"total": 4, "created": 4})
    assert "unread_source" in first.stderr and "table notes" in first.stderr
    assert columns(lab, "Customer", "Name", "Tier", "Active") == [("Ada LÉE", "gold", "1"), ("Bob", "silver", "0")]
    ids = [row_id for (row_id,) in columns(lab, "Customer", "IDCustomer")]
    assert columns(lab, "Order", "Total", "IDCustomer") == [("0.30", ids[0]), ("39.98", ids[1])]
    others = [save(tmp_path) for save in (shop.folder, shop.archive, shop.workbook)]
    for source in (*others, shop.database(tmp_path, url=postgres.new_database())):
        again = push("--snapshot", source)
        assert (again.returncode, totals(again)) == (0, {"total": 4, "unchanged": 4}), source


def test_nothing_is_stored_unless_every_source_is_read(meadow, push, tmp_path):
    lacking = push("--snapshot", shop.archive(tmp_path, without("Orders 2024")))
    assert lacking.returncode == 1 and '"orders *"' in lacking.stderr

    folder = shop.folder(tmp_path)
    (people := tmp_path / "export" / "people.xml.gz").write_bytes(people.read_bytes()[:-9])
    cut = push("--snapshot", folder)
    assert cut.returncode == 1 and "people.xml.gz: Its compressed data is damaged or cut off" in cut.stderr

    chosen = push(shop.archive(tmp_path, without("Orders 2024")), "-m", "people")
    assert totals(chosen) == {"total": 2, "created": 2}
    assert meadow.rows("Order") == []


def test_a_database_may_have_an_empty_table_and_may_lose_its_last_rows(meadow, push, tmp_path, serve):
    through = ["--snapshot", "--server", serve().address]
    header, orders = TABLES["people"][0], TABLES["Orders 2024"][:1]
    people = [(n, f"P{n}", "X", "G", 10) for n in range(1, 21)]

    def night(count):
        return push(*through, shop.database(tmp_path, {"people": [header, *people[:count]], "Orders 2024": orders}))

    assert totals(night(20)) == {"total": 20, "created": 20}
    assert totals(night(17)) == {"total": 20, "unchanged": 17, "deleted": 3}
    assert "has no rows, so nothing was pushed" in night(0).stderr


def test_an_archive_obeys_the_limit_on_what_it_unpacks_to(push, tmp_path):
    with zipfile.ZipFile(path := shop.archive(tmp_path), "a", zipfile.ZIP_DEFLATED) as file:
        file.writestr("Orders 2025.csv", "no\n" + "1\n" * 10_000)
    assert "unpacks to over 16,000 bytes" in push(path, Limits={"BodyBytes": 1000}).stderr


def test_a_lookup_may_be_a_file_beside_its_mapping(tmp_path):
    (inner := tmp_path / "mappings").mkdir()
    (inner / "tiers.csv").write_text('\ufeffG;"gold; rich"\r\nS;silver\r\n\r\n')
    (inner / "people.json").write_text(json.dumps(MAPPINGS["people"] | {"Lookups": {"tier": "tiers.csv"}}))
    (tmp_path / "people.csv").write_bytes(shop.as_csv(TABLES["people"]))

    printed = command("transform", "people.csv", "-m", "mappings/people.json", cwd=tmp_path).stdout

    assert [record["Tier"] for record in json.loads(printed)["Customer"].values()] == ["gold; rich", "silver"]
