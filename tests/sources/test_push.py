"""A whole export or database in one push, judged by a real Meadow's tables."""

import json
import zipfile
from decimal import Decimal

import pytest

from app.settings.lookup_files import with_lookup_files
from tests.cli.test_commands import totals
from tests.ingest.files.posting import columns
from tests.lab.bridge import command
from tests.mapping.formulas.test_formulas import formulas, records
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


def test_a_rate_in_a_lookup_file_keeps_its_point(tmp_path):
    (tmp_path / "rates.csv").write_text("USD,1.085\n")
    table = with_lookup_files({"Lookups": "rates.csv"}, tmp_path)["Lookups"]
    mapping = formulas(V="Record.a * LOOKUP('rates', 'USD')") | {"Lookups": table}
    assert records("id;a\n1;10,00\n", mapping, DecimalSeparator=",")[0]["V"] == Decimal("10.85")


def test_a_lookup_may_be_a_file_beside_its_mapping(tmp_path):
    (inner := tmp_path / "mappings").mkdir()
    (inner / "tiers.csv").write_text('\ufeffG;"gold; rich"\r\nS;silver\r\n\r\n')
    (inner / "people.json").write_text(json.dumps(MAPPINGS["people"] | {"Lookups": {"tier": "tiers.csv"}}))
    (tmp_path / "people.csv").write_bytes(shop.as_csv(TABLES["people"]))

    printed = command("transform", "people.csv", "-m", "mappings/people.json", cwd=tmp_path).stdout

    assert [record["Tier"] for record in json.loads(printed)["Customer"].values()] == ["gold; rich", "silver"]


def test_a_snapshot_takes_all_of_an_entitys_sources_and_no_doubtful_file(meadow, push, tmp_path):
    staff = {"Entity": "Customer", "From": "staff*", "GUIDTemplate": "{~D:Record.id~}", "Mappings": {}}
    config = {"Mappings": {"staff": staff, "guests": staff | {"From": "guests", "ReadWith": {"widths": "id:3"}}}}
    (folder := tmp_path / "export").mkdir()
    (folder / "staff.csv").write_text("id\n1\n")
    (folder / "guests.txt").write_text("2  \n")

    def refusal(*arguments):
        return push("--snapshot", "export", *arguments, **config).stderr

    assert totals(push("--snapshot", "export", **config)) == {"total": 2, "created": 2}
    assert 'also comes from "guests"' in refusal("-m", "staff")
    (folder / "staff-2.xls").write_text("")
    assert "staff-2.xls: the name must end in" in refusal()
    (folder / "staff-2.xls").rename(folder / "staff.tsv")
    assert "have one name" in refusal()
    assert "hunter22" not in push("jdbc:mysql://me:hunter22@localhost/shop?password=hunter22", **config).stderr


def test_a_snapshot_takes_the_parts_of_an_export_but_not_two_nights(meadow, push, tmp_path):
    config = {"Mappings": {"staff": {"Entity": "Customer", "From": "staff*", "GUIDTemplate": "{~D:Record.id~}"}}}
    (folder := tmp_path / "export").mkdir()
    for name, ids in (("staff-1.csv", range(20)), ("staff-2.csv", range(19, 40))):
        (folder / name).write_text("\n".join(["id", *map(str, ids), ""]))
    assert totals(push("--snapshot", "export", **config)) == {"total": 40, "created": 40}

    (folder / "staff-2-old.csv").write_text("\n".join(["id", *map(str, range(22, 45)), ""]))
    assert "have mostly the same keys" in push("--snapshot", "export", **config).stderr
    assert len(meadow.rows("Customer")) == 40


def test_a_snapshot_takes_two_files_with_other_columns_of_the_same_keys(meadow, push, tmp_path):
    for column in ("Name", "Email"):
        (tmp_path / f"{column}.csv").write_text(f"GUIDCustomer,{column}\n" + "".join(f"{n},x{n}\n" for n in range(20)))
    assert totals(push("--snapshot", "-e", "Customer", "Name.csv", "Email.csv")) == {"total": 20, "created": 20}
