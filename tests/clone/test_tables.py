import json

import httpx
import pytest

from tests.clone.copies import Copy, add_books, ask, clone, codes, is_page
from tests.lab.bridge import counts


def schema_file(folder, **tables):
    """Each table is a list of "Name DataType [Size]"."""
    described = {
        name: {
            "TableName": name,
            "Columns": [dict(zip(("Column", "DataType", "Size"), column.split(), strict=False)) for column in columns],
            "MeadowSchema": {"DefaultIdentifier": f"ID{name}"},
        }
        for name, columns in tables.items()
    }
    (folder / "schema.json").write_text(json.dumps({"Tables": described}))
    return str(folder / "schema.json")


def test_a_new_column_is_added_and_filled_for_the_rows_already_copied(serve, lab, proxy, copy):
    async def older_schema(call):
        schema = (await call.forward()).json()
        del schema["properties"]["Title"]
        return httpx.Response(200, json=schema)

    add_books(lab, 5)
    bridge = serve(**copy.config("Book"))
    proxy.once(lambda call: call.path == "Book/Schema", older_schema)
    clone(bridge)
    assert "Title" not in copy.rows("Book")[0]

    assert counts(clone(bridge, dry_run=True)) == counts(clone(bridge)) == {"updated": 5}
    copy.assert_equal("Book")


@pytest.mark.parametrize(
    "damage",
    [
        'DROP TABLE "Book"',
        'DELETE FROM "Book"',
        'ALTER TABLE "Book" DROP COLUMN "Title"',
        "DROP TABLE meadow_bridge_clone_retries",
    ],
)
def test_a_dropped_or_emptied_table_starts_afresh(serve, lab, sqlite, damage):
    add_books(lab, 5)
    bridge = serve(**sqlite.config("Book"))
    clone(bridge)
    sqlite.sql(damage)
    assert clone(bridge)["counts"]["total"] == 5
    sqlite.assert_equal("Book")


def test_another_source_url_starts_afresh(serve, lab, proxy, sqlite):
    add_books(lab, 5)
    clone(serve(**sqlite.config("Book")))
    assert counts(clone(serve(Meadow={"ServerURL": lab.url}, **sqlite.config("Book")))) == {"unchanged": 5}


def test_a_bare_schema_will_do(serve, start_lab, postgres):
    bare = start_lab(bare_schema=1)
    ask(bare, "POST", "Order", {"Total": "1.50", "PlacedAt": "2024-02-29 12:00:00"})
    ask(bare, "POST", "Customer", {"Preferences": {"a": 1}})
    with Copy(postgres.new_database(), bare) as copy:
        bridge = serve(Meadow={"ServerURL": bare.url}, DateFields=["PlacedAt"], **copy.config("Order", "Customer"))
        clone(bridge)
        ask(bare, "DELETE", "Order/1")
        assert clone(bridge)["counts"]["deleted"] == 1
        copy.assert_equal("Order", "Customer")
        assert copy.rows("Order")[0]["PlacedAt"].day == 29


def test_schema_path_gives_the_tables_and_their_columns(serve, lab, proxy, sqlite, tmp_path):
    add_books(lab, 1)
    ask(lab, "POST", "Customer", {"Preferences": {"a": 1}})
    path = schema_file(
        tmp_path,
        Customer=["IDCustomer ID", "PreferencesJSON Text"],
        Gone=["IDGone ID"],
        Book=["IDBook ID", "GUIDBook GUID", "Title String 200"],
    )
    bridge = serve(SchemaPath=path, **sqlite.config())

    run = clone(bridge)

    assert (run["state"], counts(run)) == ("partial", {"created": 2, "failed": 1})
    assert codes(bridge, run) == [("unknown_entity", None)]
    assert sqlite.rows("Book") == [{"IDBook": 1, "GUIDBook": "book-1", "Title": "Title 1"}]
    assert sqlite.rows("Customer") == [{"IDCustomer": 1, "PreferencesJSON": '{"a":1}'}]
    assert not any(call.path.endswith("Schema") for call in proxy.calls)


def test_a_json_proxy_goes_to_its_storage_column(serve, lab, sqlite, tmp_path):
    ask(lab, "POST", "Customer", {"Preferences": {"a": 1}})
    columns = [
        {"Column": "IDCustomer", "DataType": "ID"},
        {"Column": "Preferences", "DataType": "JSONProxy", "StorageColumn": "Stored"},
    ]
    (tmp_path / "s.json").write_text(json.dumps({"Tables": [{"TableName": "Customer", "Columns": columns}]}))
    clone(serve(SchemaPath=str(tmp_path / "s.json"), **sqlite.config()))
    assert sqlite.rows("Customer") == [{"IDCustomer": 1, "Stored": '{"a":1}'}]


def test_a_value_of_the_wrong_type_fails_its_row(serve, lab, sqlite, tmp_path):
    add_books(lab, 2)
    lab.sql("UPDATE Book SET Title = '1984' WHERE IDBook = 2")
    bridge = serve(SchemaPath=schema_file(tmp_path, Book=["IDBook ID", "Title Numeric"]), **sqlite.config())
    assert codes(bridge, clone(bridge)) == [("invalid_value", "1")]
    assert sqlite.rows("Book") == [{"IDBook": 2, "Title": 1984}]


def test_a_table_that_the_original_made_is_taken_over_and_nothing_is_cut_or_rounded(serve, lab, mariadb):
    mariadb.sql("CREATE TABLE Product LIKE meadow.Product")
    mariadb.sql("ALTER TABLE Product MODIFY Name CHAR(4) NOT NULL, MODIFY Price DECIMAL(8,1), DROP Stock")
    for name, price in (("Fits", "1.50"), ("Too long", "1"), ("Fine", "1.55")):
        ask(lab, "POST", "Product", {"Name": name, "Price": price, "Stock": 3})
    bridge = serve(**mariadb.config("Product"))
    assert codes(bridge, clone(bridge)) == [("write_refused", "2"), ("invalid_value", "3")]

    mariadb.sql("ALTER TABLE Product MODIFY Name CHAR(32) NOT NULL, MODIFY Price DECIMAL(8,2)")
    assert clone(bridge)["state"] == "succeeded"
    mariadb.assert_equal("Product")


def test_a_table_of_the_same_name_that_is_no_clone_is_left_alone(serve, lab, sqlite):
    sqlite.sql("CREATE TABLE Book (isbn TEXT)")
    assert "has no IDBook" in clone(serve(**sqlite.config("Author", "Book")))["error"]
    assert "Author" not in sqlite.tables()


def test_without_a_list_the_tables_are_those_that_the_bridge_has_heard_of(serve, lab, sqlite):
    bridge = serve(**sqlite.config())
    assert "SyncEntityList" in clone(bridge)["error"]
    bridge.deliver("Customer", {"GUIDCustomer": 1})
    clone(bridge, entities=["Book"])
    run = clone(serve(Systems={"default": {"Entities": {"Author": {}}}}, **sqlite.config()))
    assert [step["entity"] for step in run["entities"]] == ["Author", "Book", "Customer"]


def test_an_unknown_name_in_the_list_is_a_warning_and_a_request_narrows_the_list(serve, lab, sqlite):
    bridge = serve(**sqlite.config("Nothing", "Book", "Author"))
    run = clone(bridge)
    assert (run["state"], codes(bridge, run)) == ("succeeded", [("unknown_entity", None)])
    assert [step["entity"] for step in clone(bridge, entities=["Author"])["entities"]] == ["Author"]
    assert "no entity Nothing" in clone(bridge, entities=["Nothing"])["error"]
    assert "not among" in clone(bridge, entities=["Customer"])["error"]


def test_a_tables_own_options_win_over_the_top_level_which_wins_over_sync(serve, lab, proxy, sqlite):
    config = sqlite.config("Customer", PageSize=7, SyncDeletedRecordsQueryString="includeDeleted=true")
    clone(serve(SyncEntityList=["Book", "Author"], SyncEntityOptions={"Book": {"PageSize": 3}}, **config))
    assert [(call.path.split("/")[0], call.path.split("/")[-1]) for call in proxy.calls if is_page(call)] == [
        ("Books", "3?includeDeleted=true"),
        ("Authors", "7?includeDeleted=true"),
    ]
