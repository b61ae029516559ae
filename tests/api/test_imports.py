import json

import pytest

from tests.ingest.events.senders import table
from tests.lab.bridge import counts
from tests.lab.linked_files import EXPECTED, FILES, SPOILT, stored

MAPPINGS = "/v1/systems/default/mappings"
PRICES = {
    "Entity": "Order",
    "From": "orders",
    "GUIDTemplate": "{~D:Record.id~}",
    "Mappings": {"Total": "{~D:Record.sum~}"},
}


def imported(bridge, files, mappings=None, edits=None, status=202, **params):
    parts = [("file", pair) for pair in files.items()]
    mappings = mappings or list(
        bridge.http.post("/v1/suggest", files=parts).json()["configuration"]["Mappings"].values()
    )
    fields = {"mappings": json.dumps(mappings), "edits": json.dumps(edits or {})}
    reply = bridge.http.post("/v1/systems/default/imports", files=parts, data=fields, params=params)
    assert reply.status_code == status, reply.text
    return reply.json()


def test_a_preview_lists_the_bad_rows_and_with_edits_one_run_takes_all(serve, meadow, either_database):
    bridge = serve()
    preview = imported(bridge, SPOILT, dry_run=True, partial=True)

    assert [(row["outcome"], row["place"]) for row in preview["rows"]][:4] == [
        ("refused", "customers.csv, line 4"),
        ("refused", "orders.csv, line 5"),
        ("failed", "orders.csv, line 3"),
        ("waiting", "orders.csv, line 4"),
    ]
    assert (preview["rows"][0]["cells"]["Column 5"], meadow.rows("Customer")) == ("yes", [])
    mended = {"E-mail address": "cy@example.com", "Is Active": "yes"}
    edits = {"customers": {2: mended}, "orders": {1: {"total": "1250"}, 3: {"order_date": "14/04/2024"}}}
    assert "beyond the 4 columns" in imported(bridge, SPOILT, None, edits, status=422)["detail"]
    mended["Column 5"] = ""
    run = bridge.wait(imported(bridge, SPOILT, None, edits, run=True)["run"])
    assert (counts(run), stored(meadow)) == ({"created": 15}, EXPECTED)


def test_a_preview_shows_what_meadow_holds_now_and_whose_row_would_go(serve, meadow):
    bridge = serve()
    bridge.wait(imported(bridge, {"orders.csv": "id,sum\n1,5\n2,6\n3,7\n"}, [PRICES], run=True)["run"])
    meadow.sql("UPDATE `Order` SET Total = 50 WHERE Total = 5")
    later = {"orders.csv": "id,sum\n1,8\n3,7\n4,9\n"}

    writes = imported(bridge, later, [PRICES], dry_run=True, snapshot=True)["writes"]

    assert {write["outcome"]: (write["key"], write["before"], write["sent"]) for write in writes} == {
        "updated": ("1", {"Total": "50.00"}, {"Total": "8"}),
        "created": ("4", None, {"Total": "9"}),
        "deleted": ("2", {"GUIDOrder": "2", "Total": "6"}, None),
    }
    imported(bridge, later, [PRICES], {"orders": {0: None}}, status=422, snapshot=True)


def test_a_mended_parent_brings_the_children_that_wait_and_nothing_else(serve, meadow):
    bridge = serve()
    bridge.deliver("Order", {"GUIDOrder": 1, "GUIDCustomer": "009"})
    bridge.post("Author", {"GUIDAuthor": 1})
    run = bridge.wait(imported(bridge, {"customers.csv": FILES["customers.csv"]}, run=True)["run"])
    assert ([step["entity"] for step in run["entities"]], counts(run)) == (["Customer", "Order"], {"created": 4})


def test_a_saved_mapping_outlasts_a_restart_and_reads_by_its_own_formats(serve, meadow, either_database):
    keys = [{"key": role, "role": role} for role in ("ingest", "admin")]
    bridge, mapping = (
        serve(APIKeys=keys, Mappings={"fixed": PRICES}),
        PRICES | {"Formats": {"Total": {"DecimalSeparator": ","}}},
    )

    def put(role, name, body):
        return bridge.http.put(f"{MAPPINGS}/{name}", json=body, headers={"Authorization": f"Bearer {role}"}).status_code

    assert [put("ingest", "de", mapping), put("admin", "fixed", mapping), put("admin", "de", {"Mapings": {}})] == [
        403,
        409,
        422,
    ]
    assert put("admin", "de", mapping) == 200
    bridge = serve(ThousandsSeparator=",")
    bridge.wait(
        bridge.post("Order", [{"id": 1, "sum": "1.250"}, {"id": 2, "sum": "0,125e1"}], mapping="de", run=True)["run"]
    )

    assert table(meadow, "Order", "Total") == {"1": (1250,), "2": (1.25,)}
    assert bridge.items(MAPPINGS) == [{"name": "de", "mapping": mapping, "is_configured": False}]
    assert (bridge.http.delete(f"{MAPPINGS}/de").json(), bridge.items(MAPPINGS)) == ({"deleted": True}, [])


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        (PRICES | {"From": "bills"}, 'only "orders"'),
        (PRICES | {"Formats": {"Sum": {}}}, "no field of Mappings"),
        (PRICES | {"Formats": {"Total": {"Currency": "$", "DateFormat": "unix"}}}, "of a date or of a number"),
        ("unknown", "There is no mapping"),
    ],
)
def test_a_faulty_import_names_its_cause(serve, mapping, message):
    assert message in imported(serve(), {"orders.csv": "id,sum\n1,5\n"}, [mapping], status=422)["detail"]


@pytest.mark.parametrize(
    ("of_entity", "own", "cells", "totals"),
    [
        ({"DecimalSeparator": ","}, {"Currency": "€"}, ["€1.250"], [1250]),
        ({"DecimalSeparator": ","}, {"ThousandsSeparator": ","}, ["1,250"], [1250]),
        ({"Formats": {"Total": {"Divide": 100}}}, {"Divide": 1000}, ["5000"], [5]),
        ({}, {"Currency": "€"}, ["€1.250", "€980", "€3,50"], [3.5, 980]),
    ],
)
def test_a_mappings_formats_go_before_the_entitys(serve, meadow, of_entity, own, cells, totals):
    bridge, rows = serve(**of_entity), "".join(f"{number};{cell}\n" for number, cell in enumerate(cells))
    mapping = PRICES | {"Formats": {"Total": own}}
    bridge.wait(imported(bridge, {"orders.csv": f"id;sum\n{rows}"}, [mapping], run=True)["run"])
    assert sorted(total for (total,) in table(meadow, "Order", "Total").values()) == totals


def test_a_table_goes_by_its_from_and_a_misquoted_row_shows_its_cells(serve, meadow):
    bridge, files = serve(), {"Orders.csv": 'id,sum\n1,5\n2,"6"x\n'}
    (row,) = imported(bridge, files, [PRICES], dry_run=True, partial=True)["rows"]
    assert (row["table"], row["cells"]) == ("orders", {"id": "2", "sum": "6x"})
    assert "From of no mapping" in imported(bridge, files, [PRICES], {"bills": {1: None}}, status=422)["detail"]
    assert "one name" in imported(bridge, files | {"orders.tsv": "id\n3\n"}, [PRICES], status=422)["detail"]


def test_a_system_whose_posts_are_signed_takes_no_unsigned_import(serve):
    imported(serve(WebhookSecret="whsec_b3RoZXI="), {"orders.csv": "id,sum\n1,5\n"}, [PRICES], status=401)
