"""A row that may be damaged is refused or warned of, with its place. A clean file gets no warning."""

import io
import json

import openpyxl
import pytest

from tests.ingest.files.posting import INPUTS, columns, load, mapped, told, upload
from tests.lab.bridge import command, counts

pytestmark = pytest.mark.slow


def test_a_file_that_is_cut_short_does_not_store_its_last_row(serve, lab):
    bridge = serve(**mapped("cut-short"))

    [rejected] = upload(bridge, "Product", "cut-short.csv", mapping="m").json()["rejected"]
    load(bridge, "Product", "cut-short.csv", mapping="m", partial=True)

    assert (rejected["code"], rejected["place"], columns(lab, "Product", "Name")) == ("cut_short", "line 3", [("Mug",)])


@pytest.mark.parametrize(
    ("rows", "code", "place"),
    [
        ("a,Mug\nb,Lamp,7\n", "short_row", "line 2"),
        ("a,Mug\nb,Lamp", "short_row", "line 2"),
        ("a,Mug,4\nb,Lamp,7\na,Sieve,4\n", "repeated_key", "line 4"),
        ("a,Mug,4\na,Sieve,4\na,Sieve,4\n", "repeated_key", "line 4"),
        *(
            (f"{key},Mug,4\n", "doubtful_key", "line 2")
            for key in ("mug ", "\xa0mug", "9.78E+12", "17.0", '"1,002"', "1-Mar")
        ),
    ],
)
@pytest.mark.parametrize("with_mapping", [False, True])
def test_a_doubtful_row_is_held_and_told_in_the_reply_and_the_run(serve, lab, rows, code, place, with_mapping):
    fields = {name: f"{{~D:Record.{name}~}}" for name in ("Name", "Stock")}
    bridge = serve(
        Mappings={"m": {"Entity": "Product", "GUIDTemplate": "P{~D:Record.GUIDProduct~}", "Mappings": fields}}
    )
    params = {"mapping": "m"} if with_mapping else {}

    reply, problems = load(bridge, "Product", "p.csv", f"GUIDProduct,Name,Stock\n{rows}", **params)

    assert told(reply["warnings"]) == [code] == list(set(told(problems)))
    assert any(f"At p.csv, {place}: " in problem["detail"] for problem in problems)
    assert told(bridge.find("Product", problems[0]["key"])["warnings"]) == [code]
    assert bridge.find("Product", problems[0]["key"])["held"]


@pytest.mark.parametrize(
    ("row", "code"),
    [
        *((f"{words},,4", "total_row") for words in ("Total", "Fruit Total")),
        *((f"{note},", "note_row") for note in ("Printed on 1 March,", "2 rows,", "Date:,today")),
    ],
)
def test_a_total_or_a_note_is_left_out_and_told(serve, lab, row, code):
    bridge = serve()

    reply = upload(bridge, "Product", "p.csv", f"GUIDProduct,Name,Stock\n1,Mug,4\n{row}\n", run=True).json()

    run = bridge.wait(reply["run"])
    assert (told(reply["warnings"]), told(bridge.problems(run)), run["state"]) == ([code], [code], "succeeded")
    assert ("line 3" in reply["warnings"][0]["detail"], columns(lab, "Product", "Name")) == (True, [("Mug",)])


@pytest.mark.parametrize(
    ("table", "code"),
    [
        ("GUIDProduct,Price,\na,4.50,\nb,12", "cut_short"),
        *((f"GUIDProduct,Name\na,{error}\n", "error_cell") for error in ("#NV", "#¡VALOR!", "Err:502", "#####")),
        ("GUIDProduct;Stock\na;3.000\nb;950\n", "doubtful_number"),
    ],
)
def test_other_damage_of_these_kinds_is_refused_under_strict(serve, table, code):
    assert told(upload(serve(), "Product", "p.csv", table, strict=True).json()["rejected"]) == [code]


def test_a_renamed_field_of_an_object_is_told_but_not_an_object_that_is_left_out(serve):
    fields = {"Quantity": "{~D:Item.quantity~}", "GUIDOrder": "{~D:Record.order.id~}"}
    mapping = {"Entity": "OrderLine", "Each": "Record.lines", "GUIDTemplate": "{~D:Item.id~}", "Mappings": fields}
    bridge = serve(Mappings={"m": mapping})
    renamed, whole = ({"lines": [{"id": 1, name: None}], "order": None} for name in ("qty", "quantity"))

    assert [warning["field"] for warning in bridge.post("OrderLine", [renamed], mapping="m")["warnings"]] == [
        "Item.quantity"
    ]
    assert bridge.post("OrderLine", [renamed, whole], mapping="m")["warnings"] == []


def test_a_push_through_a_server_maps_by_that_servers_options(serve, lab, tmp_path):
    bridge = serve(DecimalSeparator=",", Formats={"Total": {"Divide": 1}})
    (tmp_path / "o.ndjson").write_text('{"id": 1, "sum": 1.125}')
    mapping = ["-e", "Order", "--guid-template", "{~D:Record.id~}", "-c", "Total={~D:Record.sum~}"]

    command("push", "o.ndjson", *mapping, "--server", bridge.address, cwd=tmp_path)

    assert columns(lab, "Order", "Total") == [("1.13",)]


def test_a_space_after_only_most_delimiters_is_kept_and_told(serve, lab):
    _, problems = load(serve(), "Product", "p.csv", 'GUIDProduct, Name\na, Mug\nb,"Lamp, large"\n')

    assert ([problem["key"] for problem in problems], told(problems)) == (["a"], ["stray_blanks"])


def test_clean_inputs_and_json_events_with_one_key_get_no_warning(serve, lab):
    bridge = serve(Strict=True)
    table = "GUIDProduct;Name;Price;\r\n007;Total recall;1.250;\r\nv1.0;Mug, large;;\r\n007;Total recall;1.250;"
    events = '{"GUIDProduct": "e", "Stock": 1}\n{"GUIDProduct": "e", "Stock": 2}\n'

    for name, content in (("p.csv", table), ("p.ndjson", events), ("p.json", "[]")):
        reply, problems = load(bridge, "Product", name, content)
        assert (reply["warnings"], problems) == ([], [])


def test_repeats_of_a_warning_are_one_with_a_count_and_come_again_with_the_same_file(serve, lab, either_database):
    bridge, table = serve(), "GUIDProduct,Name,Stock\n" + "".join(f"{n},Mug\n" for n in range(30))

    for _ in range(2):
        reply, problems = load(bridge, "Product", "p.csv", table)
        assert ([(warning["code"], warning["count"]) for warning in reply["warnings"]], len(problems)) == (
            [("short_row", 30)],
            30,
        )


def test_continuation_rows_are_told_unless_blanks_are_kept(serve, lab):
    _, problems = load(serve(**mapped("continuation-rows")), "Order", "continuation-rows.csv", mapping="m")
    assert told(problems) == ["repeated_key"]
    assert "line 2" in problems[0]["detail"] and "OnBlank" in problems[0]["detail"]

    bridge = serve(**mapped("continuation-rows"), OnBlank="keep")
    _, problems = load(bridge, "Order", "continuation-rows.csv", mapping="m")

    assert (problems, columns(lab, "Order", "Status", "Total", "PlacedAt")) == (
        [],
        [("paid", "45.00", "2024-03-01 15:00:00")],
    )


def test_kept_blanks_leave_a_column_alone_and_a_null_still_clears_it(serve, lab):
    mapping = {"Entity": "Product", "GUIDTemplate": "{~D:Record.id~}", "Mappings": {"Name": "{~D:Record.p.name~}"}}
    bridge = serve(OnBlank="keep", Formats={"stock": {"OnBlank": "clear"}}, Mappings={"m": mapping})
    bridge.deliver("Product", [{"GUIDProduct": key, "Name": "Mug", "Price": 4, "Stock": 9} for key in "abcd"])

    bridge.post("Product", {"GUIDProduct": "b", "Name": None})
    bridge.post("Product", [{"id": "c", "p": {"name": None}}, {"id": "d", "p": {"name": ""}}], mapping="m")
    load(bridge, "Product", "only-changes.csv")

    others = [(name, "4.00", "9") for name in ("", "", "Mug")]
    assert columns(lab, "Product", "Name", "Price", "Stock") == [("Mug", "4.50", "0"), *others]


def test_a_point_that_may_separate_thousands_is_told_until_an_option_settles_it(serve, lab):
    _, problems = load(serve(), "Order", "point-for-thousands.csv")
    [doubt] = [problem for problem in problems if problem["key"] == "2"]
    assert all(part in doubt["detail"] for part in ("line 3", '"3.000"', "DecimalSeparator"))

    reply, problems = load(serve(DecimalSeparator=","), "Order", "point-for-thousands.csv")

    assert (reply["warnings"], problems) == ([], [])
    assert columns(lab, "Order", "Total") == [("12.50",), ("3000.00",), ("1480.20",)]


def test_a_merged_cell_counts_for_each_row_but_a_merged_header_does_not(serve, lab):
    bridge, book = serve(), openpyxl.Workbook()
    bridge.post("Customer", {"GUIDCustomer": "acme"})
    load(bridge, "Order", "merged-cells.xlsx")
    for row in (["GUIDOrder", "Total"], [None, "EUR"], [3, 1]):
        book.active.append(row)
    book.active.merge_cells("A1:A2")
    book.save(stream := io.BytesIO())

    assert columns(lab, "Order", "IDCustomer", "Status") == [("1", "paid")] * 2
    assert told(upload(bridge, "Order", "o.xlsx", stream.getvalue()).json()["rejected"]) == ["invalid_key"]


def test_an_error_cell_is_a_bad_row_where_it_is_used(serve, lab):
    names = {"Entity": "Customer", "GUIDTemplate": "{~D:Record.Name~}", "Mappings": {"Name": "{~D:Record.Name~}"}}
    bridge = serve(Mappings={"names": names})

    in_workbook = upload(bridge, "Customer", "error-cells.xlsx").json()["rejected"]
    in_text = upload(bridge, "Customer", "c.csv", "GUIDCustomer,Email\n1,#REF!\n").json()["rejected"]

    assert [(rejection["code"], rejection["place"], rejection["field"]) for rejection in in_workbook + in_text] == [
        ("error_cell", "row 2", "Email"),
        ("error_cell", "row 3", "GUIDCustomer"),
        ("error_cell", "row 4", "GUIDCustomer"),
        ("error_cell", "line 2", "Email"),
    ]
    assert load(bridge, "Customer", "error-cells.xlsx", mapping="names")[1] == []
    assert columns(lab, "Customer", "Name", "Email") == [(name, "") for name in ("Acme", "Birch", "Cedar")]


@pytest.mark.parametrize(
    ("entity", "name", "options", "column", "value", "codes"),
    [
        ("Book", "zeros-by-format.xlsx", {}, "ISBN", "417", ["zeros_by_format"] * 2),
        ("Coupon", "percent-cell.xlsx", {}, "Percent", "1", ["percent_cell"]),
        ("Coupon", "percent-cell.xlsx", {"Formats": {"Percent": {"Divide": 0.01}}}, "Percent", "100", []),
        ("Product", "blank-after-key.xlsx", {}, "Name", "Mug", ["doubtful_key"]),
        ("Order", "date-as-number.xlsx", {"DateFormat": "%Y%m%d"}, "PlacedAt", "2024-03-01 00:00:00", []),
        ("Product", "last-header-cell-blank.csv", {}, "Stock", "4", ["unknown_field", "unnamed_column"]),
        ("Product", "parts-at-root.xlsx", {}, "Name", "Mug", []),
    ],
)
def test_a_spreadsheets_cell_is_held_if_it_shows_another_value(serve, lab, entity, name, options, column, value, codes):
    load(bridge := serve(**options), entity, name)
    assert len(lab.rows(entity)) == (0 if codes else 1)

    problems = bridge.problems(bridge.run(allow=codes))

    assert (columns(lab, entity, column), told(problems)) == ([(value,)], codes)


@pytest.mark.parametrize(("name", "content"), [("p.csv", ""), ("p.csv", "GUIDProduct,Name\n"), ("p.ndjson", "\n")])
def test_an_empty_file_is_told(serve, lab, name, content):
    bridge = serve()

    reply = upload(bridge, "Product", name, content, run=True).json()

    assert told(reply["warnings"]) == told(bridge.problems(bridge.wait(reply["run"]))) == ["no_rows"]
    assert upload(bridge, "Product", name, content, strict=True).status_code == 422


def test_a_renamed_member_shows_on_the_run_and_the_record_and_strict_refuses_it(serve, lab):
    name, content = "c.ndjson", '{"id": 1, "mail": "a@x"}'
    mapping = {"Entity": "Customer", "GUIDTemplate": "{~D:Record.id~}", "Mappings": {"Email": "{~D:Record.email~}"}}
    bridge = serve(Mappings={"m": mapping})
    refused = upload(bridge, "Customer", name, content, mapping="m", strict=True)
    assert (refused.status_code, bridge.buffer("Customer")) == (422, [])

    upload(bridge, "Customer", name, content, mapping="m")
    while_buffered = bridge.find("Customer", 1)["warnings"]

    assert told(while_buffered) == told(bridge.problems(bridge.run())) == ["missing_column"]
    assert bridge.find("Customer", 1)["warnings"] == while_buffered
    later_row_has_it = '{"id": 2}\n{"id": 3, "email": "c@x"}'
    assert load(bridge, "Customer", "c.ndjson", later_row_has_it, mapping="m")[1] == []


def test_a_list_of_objects_is_told_and_each_reads_it(serve, lab):
    solved = {
        "Entity": "OrderLine",
        "MultipleGUIDUniqueness": True,
        "Solvers": ["NewRecordsGUIDUniqueness = IncomingRecord.line_items"],
        "GUIDTemplate": "{~D:Record.id~}-{~D:Record._GUIDUniqueness.id~}",
        "Mappings": {},
    }
    each = {"Entity": "OrderLine", "Each": "Record.line_items", "GUIDTemplate": "{~D:Item.id~}"}
    bridge = serve(Mappings={"solved": solved, "each": each | {"Mappings": {"Quantity": "{~D:Item.n~}"}}})
    orders = [{"id": 1, "line_items": [{"id": 11, "n": 2}, {"id": 12, "n": 3}]}, {"id": 2, "line_items": []}]

    [warning] = bridge.post("OrderLine", orders[:1], mapping="solved", dry_run=True)["warnings"]
    reply, problems = load(bridge, "OrderLine", "o.json", json.dumps(orders), mapping="each")

    assert (warning["code"], "Each" in warning["detail"]) == ("object_items", True)
    assert (reply["warnings"], problems, columns(lab, "OrderLine", "Quantity")) == ([], [], [("2",), ("3",)])


def test_a_failed_record_lists_all_its_faults_and_its_row(serve, lab, either_database):
    bridge = serve()

    _, problems = load(bridge, "Order", "o.csv", "GUIDOrder,Total,PlacedAt\n1,5,\n2,£5,1/2/24\n")

    [failed] = bridge.buffer("Order")
    assert (failed["place"], sorted(problem["field"] for problem in problems)) == (
        "o.csv, line 3",
        ["PlacedAt", "Total"],
    )
    assert all(part in failed["problem"]["detail"] for part in ("line 3", "Currency", "DateFormat"))


def test_a_corrected_record_sheds_the_warnings_of_the_one_that_it_replaces(serve, lab):
    bridge = serve()
    upload(bridge, "Product", "old.csv", "GUIDProduct,Name,Stock\na,Mug\nb,Lamp\n")

    _, problems = load(bridge, "Product", "new.csv", "GUIDProduct,Name\na,Cup\n")

    assert [problem["key"] for problem in problems] == ["b"]


@pytest.mark.parametrize("how", ["option", "parameter"])
def test_strict_fails_a_record_for_a_warning_of_its_delivery_even_if_it_is_a_repeat(serve, lab, how):
    records = [{"GUIDProduct": "long", "Name": "x" * 40, "Price": "1.239"}, {"GUIDProduct": "good", "Name": "Mug"}]
    serve().deliver("Product", records[:1])
    bridge = serve(Strict=how == "option")

    bridge.post("Product", records, strict=how == "parameter")
    run = bridge.run()

    assert counts(run) == {"created": 1, "failed": 1}
    assert [(problem["code"], problem["severity"]) for problem in bridge.problems(run)] == [
        ("truncated", "error"),
        ("rounded", "error"),
    ]


@pytest.mark.parametrize("number", ["9" * 5000, "1e99999999999999999999", "NaN"], ids=["digits", "exponent", "nan"])
def test_an_absurd_number_fails_its_own_record(serve, number):
    bridge, records = serve(), f'[{{"GUIDBook": 1}}, {{"GUIDBook": 2, "ISBN": {number}}}, {{"GUIDBook": 3}}]'

    posted = bridge.post("Book", records, partial=True)
    whole = bridge.http.post("/v1/systems/default/comprehensions?partial=true", content=f'{{"Book": {records}}}').json()

    assert [(reply["accepted"], reply["rejected"][0]["index"]) for reply in (posted, whole)] == [(2, 1)] * 2


@pytest.mark.parametrize("through_server", [False, True])
def test_push_prints_each_warning_once_and_can_be_strict(serve, lab, tmp_path, through_server):
    server = ["--server", serve().address] if through_server else []
    push = ["push", INPUTS / "repeated-key.csv", INPUTS / "total-row.csv", "-e", "Product", *server]

    refused = command(*push, "--strict", cwd=tmp_path, BRIDGE_MEADOW_URL=lab.url)
    assert (refused.returncode, lab.rows("Product")) == (1, [])
    pushed = command(*push, cwd=tmp_path, BRIDGE_MEADOW_URL=lab.url)

    said = pushed.stdout + pushed.stderr
    assert (pushed.returncode, said.count("warning:"), said.count("repeated-key.csv, line 4")) == (1, 1, 1)
