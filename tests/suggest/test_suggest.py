import io
import json
import re
import sqlite3
from contextlib import closing

import openpyxl
import pytest

from app.suggest.names import are_same, words
from tests.lab.bridge import command
from tests.lab.linked_files import EXPECTED, FILES, stored, written


@pytest.fixture
def suggest(serve, meadow):
    bridge = serve()

    def tables(files, **settled):
        parts = [("file", pair) for pair in files.items()]
        reply = bridge.http.post("/v1/suggest", files=parts, data={"tables": json.dumps(settled)})
        assert reply.status_code == 200, reply.text
        return {table["name"]: table for table in reply.json()["tables"]}

    return tables


def read_by(table):
    """Each field with the columns that it reads, and the key as the field `key`."""
    rules = {"key": table["mapping"].get("GUIDTemplate", "")} | table["mapping"]["Mappings"]
    return {name: " ".join(re.findall(r"Record\.([\w -]+)", str(rule))) for name, rule in rules.items()}


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("qty", "Quantity", True),
        ("Qnty", "Quantity", True),
        ("adress", "Address", True),
        ("colour", "Color", True),
        ("zip_code", "PostalCode", True),
        ("Date of birth", "BirthDate", True),
        ("PUBLICATIONYEAR", "PublicationYear", True),
        ("county", "Country", False),
        ("count", "Country", False),
        ("employer", "Employee", False),
        ("contact", "Contract", False),
        ("state", "Status", False),
        ("address1", "Address2", False),
        ("total", "TotalCents", False),
        ("last_name", "Name", False),
    ],
)
def test_names_that_mean_the_same(first, second, is_same):
    assert are_same(words(first), words(second)) is is_same


@pytest.mark.slow
def test_push_loads_the_printed_configuration_as_it_is_which_has_no_secret(configure, meadow, tmp_path):
    config = configure(APIKeys=[{"key": "hush", "role": "admin"}])
    (tmp_path / "old.json").write_text(json.dumps(config))
    files = [file.name for file in written(tmp_path, FILES | {"clients.csv": FILES["customers.csv"]})][1:]

    suggested = command("suggest", *files[:-1], "clients.csv=Customer", "--config", "old.json", cwd=tmp_path)
    (tmp_path / ".meadow.config.json").write_text(suggested.stdout)
    pushed = command("push", *files, cwd=tmp_path)

    assert (pushed.returncode, stored(meadow)) == (0, EXPECTED), suggested.stderr + pushed.stdout + pushed.stderr
    assert "Tier is left out" in suggested.stderr and "hush" not in suggested.stdout + suggested.stderr


@pytest.mark.slow
def test_a_database_gives_its_own_keys_and_links(meadow, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript("""
            CREATE TABLE buyers (login TEXT PRIMARY KEY, id INT, name TEXT); INSERT INTO buyers VALUES ('a', 1, 'Ada');
            CREATE TABLE orders (nr INT PRIMARY KEY, placed_by REFERENCES buyers, billing REFERENCES buyers (login));
            INSERT INTO orders VALUES (1, 'a', 'a');
        """)
    (tmp_path / ".meadow.config.json").touch()
    suggested = command("suggest", "sqlite:///shop.db", "buyers=Customer", "-a", meadow.url, cwd=tmp_path)
    assert {name: read_by({"mapping": it}) for name, it in json.loads(suggested.stdout)["Mappings"].items()} == {
        "buyers": {"key": "login", "Name": "name"},
        "orders": {
            "key": "nr",
            "GUIDCustomer": "placed_by",
            "_Dest_IDEntity_IDBillingCustomer_Via_KeyCustomer": "billing",
        },
    }


def test_what_is_unsure_is_left_out_and_told(suggest):
    tables = suggest(
        {
            "customers.csv": "id,first_name,last_name,company,active\n1,A,B,C,perhaps\n2,D,E,,later\n3,F,G,,no\n",
            "orders.csv": "id,items,shipping_customer_id,net_total,due_date,state\n"
            "1,1,1,5,2024-01-01,NY\n2,3,2,6,2024-01-02,CA\n",
            "products.csv": "price,stock\n1,2\n3,4\n",
            "weather.csv": "id,rain\n1,2\n",
        }
    )
    assert [read_by(tables[name]) for name in ("customers", "orders", "products")] == [
        {"key": "id"},
        {"key": "id"},
        {"key": "", "Price": "price", "Stock": "stock"},
    ]
    assert 'Total is left out. The nearest name is "net_total".' in tables["orders"]["notes"]
    assert any("only 33% of the values" in note for note in tables["customers"]["notes"])
    assert tables["weather"]["mapping"] is None and "Name its entity" in tables["weather"]["notes"][0]


def test_links_by_unusual_values_to_the_own_table_and_to_a_parent_that_is_not_there(suggest):
    tables = suggest(
        {
            "authors.csv": "code,first_name,surname\nA-1,Ada,Lee\nA-2,Bob,Roe\n",
            "book_authors.csv": "book_id,writer\n1,A-1\n1,A-2\n2,A-1\n",
            "categories.csv": "category_id,category,parent_id\n1,All,\n2,Mugs,1\n",
        }
    )
    assert {name: read_by(table) for name, table in tables.items()} == {
        "authors": {"key": "code", "Name": "first_name surname"},
        "book_authors": {"key": "book_id writer", "GUIDBook": "book_id", "GUIDAuthor": "writer"},
        "categories": {
            "key": "category_id",
            "Name": "category",
            "_Dest_IDEntity_IDParentCategory_Via_KeyCategory": "parent_id",
        },
    }


@pytest.mark.parametrize(
    ("column", "values", "options"),
    [
        ("Total", ["1,50", "1.250"], {"DecimalSeparator": ","}),
        ("Total", ["$1,250", "($3.50)"], {"ThousandsSeparator": ",", "Currency": "$"}),
        ("Total", ["1.50", "1.250"], None),
        ("Total", ["1,250", "2,500"], "two readings"),
        ("Total", ["1.250", "2.500", "980"], "two readings"),
        ("Total", ["5", *["n/a"] * 4], {"NullValues": ["n/a", "NULL", "\\N"]}),
        ("PlacedAt", ["3/14/24 1:05 PM", "1/2/24 9:00 AM"], {"DateFormat": "%m/%d/%y %I:%M %p"}),
        ("PlacedAt", ["1709287200"], {"DateFormat": "unix"}),
        ("PlacedAt", ["2024-03-01"], None),
        ("PlacedAt", ["01/02/2024", "03/04/2024"], "two readings"),
        ("PlacedAt", ["13/02/2024", "02/13/2024", "03/04/2024"], "two readings"),
    ],
)
def test_an_option_is_given_only_where_the_values_have_one_reading(suggest, column, values, options):
    rows = "".join(f"{number};{value}\n" for number, value in enumerate(values))
    table = suggest({"orders.csv": f"id;{column}\n{rows}"})["orders"]
    is_ambiguous = any("two readings" in note for note in table["notes"])
    assert column in table["mapping"]["Mappings"]
    assert table["mapping"].get("Formats", {}).get(column, "two readings" if is_ambiguous else None) == options


def test_sheets_are_tables_and_an_unreadable_file_says_what_it_needs(suggest):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for name in ("Authors", "Coupons"):
        sheet = book.create_sheet(name)
        sheet.append(["ID", "Name"])
        sheet.append([1, "Zoë"])
    book.save(content)
    files = {"shop.xlsx": content.getvalue(), "customers.csv": "id,name\n1,Zoë\n".encode("windows-1252")}

    tables = suggest(files)
    assert list(tables) == ["Authors", "Coupons", "customers"] and "charset" in tables["customers"]["error"]
    read = suggest(files, customers={"ReadWith": {"charset": "windows-1252"}})["customers"]
    assert (read["mapping"]["ReadWith"], read["samples"]) == ({"charset": "windows-1252"}, [{"id": "1", "name": "Zoë"}])


def test_words_that_run_together_are_read_and_whole_amounts_beside_a_currency_are_not_taken(suggest):
    rows = "".join(f"{number},a,{number}@example.com\n" for number in range(11))
    files = {
        "buyers.csv": f"accountnumber,buyername,email\n{rows}",
        "orders.csv": "id,accountnumber,total,currency\n1,3,1999,usd\n",
    }
    tables = suggest(files, buyers={"Entity": "Customer"})
    assert {name: read_by(table) for name, table in tables.items()} == {
        "buyers": {"key": "accountnumber", "Name": "buyername", "Email": "email"},
        "orders": {"key": "id", "GUIDCustomer": "accountnumber"},
    }


def test_a_row_counter_a_postal_code_and_a_parents_other_number_are_no_keys(suggest):
    rows = "".join(f"{number},{number + 1},n{number}\n" for number in range(1, 15))
    tables = suggest(
        {
            "authors.csv": f"#,age,bio\n{rows}",
            "books.csv": f"zip,pages,text\n{rows}",
            "customers.csv": f"id,number,name\n{rows}",
            "orders.csv": "id,customer_number\n1,2\n2,3\n",
        }
    )
    assert {name: read_by(table) for name, table in tables.items()} == {
        "authors": {"key": ""},
        "books": {"key": ""},
        "customers": {"key": "id", "Name": "name"},
        "orders": {"key": "id"},
    }


def test_odd_names_and_values_leave_the_other_columns_readable(suggest):
    tables = suggest({"authors.json": "[{}]", "customers.json": '[{"id": 1, "a~}b": 2, "name": "\\ud800"}]'})
    assert tables["authors"]["error"] and read_by(tables["customers"]) == {"key": "id", "Name": "name"}
