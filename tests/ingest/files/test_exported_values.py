"""What exports and spreadsheets make of keys, nulls, amounts and dates, judged by Meadow's rows."""

import unicodedata

import pytest

from tests.ingest.files.posting import columns, load, told, upload
from tests.lab.bridge import counts
from tests.lab.customers import held
from tests.lab.typed_rows import BY_EMAIL, codes, live, type_in


def test_null_is_never_a_match_and_is_held_in_text(serve, lab):
    type_in(lab, "Customer", {"Name": "Stranger", "Email": "NULL"})
    bridge = serve(**BY_EMAIL)

    load(bridge, "Customer", "c.csv", "GUIDCustomer,Name,Email\n1,Birch,NULL\n2,Alder,\\N\n")
    assert (held(bridge), live(lab, "Name", "Email")) == ({"null_text": 1}, [("Stranger", "NULL"), ("Alder", "")])

    bridge.run(allow=["null_text"])
    assert live(lab, "Name") == [("Stranger",), ("Alder",), ("Birch",)]


@pytest.mark.parametrize(("mark", "options"), [("NULL", {}), ("\\N", {}), ("n/a", {"NullValues": ["n/a"]})])
def test_a_mark_for_null_is_no_link_amount_date_or_key(serve, lab, mark, options):
    bridge = serve(**options)

    _, problems = load(bridge, "Order", "o.csv", f"GUIDOrder,GUIDCustomer,Total,PlacedAt\n1,{mark},{mark},{mark}\n")

    assert (problems, columns(lab, "Order", "IDCustomer", "Total", "PlacedAt")) == ([], [("0", None, None)])
    assert upload(bridge, "Order", "o.csv", f"GUIDOrder,Total\n{mark},1\n").status_code == 422


def test_rows_with_doubtful_keys_and_totals_are_not_written(serve, lab):
    content = "GUIDProduct,Name,Price\nmug,Mug,1\npot,Kettle,9\npot,Sieve,3\n9.78E+12,Atlas,3.50\nTotal,,16.50\n"

    reply, _ = load(bridge := serve(), "Product", "p.csv", content)

    assert told(reply["warnings"]) == ["doubtful_key", "repeated_key", "total_row"]
    assert (held(bridge, "Product"), columns(lab, "Product", "Name")) == (
        {"repeated_key": 1, "doubtful_key": 1},
        [("Mug",)],
    )


def test_names_that_a_template_collapses_are_held_unless_they_differ_only_in_spelling(serve, lab):
    mapping = {"Entity": "Author", "GUIDTemplate": "A_{~PascalCaseIdentifier:Record.Name~}"}
    content = "Name\n李白\n杜甫\nJ.K. Rowling\nJ. K. Rowling\n"

    load(bridge := serve(Mappings={"m": mapping}), "Author", "a.csv", content, mapping="m")

    assert (held(bridge, "Author"), columns(lab, "Author", "Name")) == ({"guid_collapse": 1}, [("J. K. Rowling",)])


def test_a_backfill_without_versions_is_held_where_an_event_is_newer(serve, lab):
    backfill = {"Entity": "Customer", "GUIDTemplate": "{~D:Record.id~}", "Mappings": {"Name": "{~D:Record.name~}"}}
    bridge = serve(Mappings={"old": backfill, "new": backfill | {"Version": "{~D:Record.at~}"}})
    bridge.post("Customer", [{"id": 1, "name": "New", "at": 5}, {"id": 2, "name": "Same", "at": 5}], mapping="new")
    bridge.run()

    load(bridge, "Customer", "c.csv", "id,name\n1,Old\n2,Same\n3,Other\n", mapping="old")

    assert (held(bridge), columns(lab, "Customer", "Name")) == ({"unversioned": 1}, [("New",), ("Same",), ("Other",)])


def test_an_accountants_negative_and_a_wrapped_code_are_read(serve, lab):
    bridge = serve(Currency="$", ThousandsSeparator=",")

    _, problems = load(bridge, "Order", "o.csv", 'GUIDOrder,Total,Status\n1,"($1,030.00)",="00417"\n')

    assert (problems, columns(lab, "Order", "Total", "Status")) == ([], [("-1030.00", "00417")])


@pytest.mark.parametrize("first", ["NFC", "NFD"])
def test_a_key_has_one_row_however_its_accent_is_composed(serve, lab, first):
    bridge = serve()
    stored, other = (unicodedata.normalize(form, "Crème") for form in (first, "NFD" if first == "NFC" else "NFC"))
    bridge.deliver("Customer", {"GUIDCustomer": stored, "Name": "First"})

    bridge.post("Order", {"GUIDOrder": 1, "GUIDCustomer": other})
    bridge.deliver("Customer", {"GUIDCustomer": other, "Name": "Second"})
    bridge.run()

    assert live(lab, "IDCustomer", "Name") == [(*live(lab, "IDCustomer", entity="Order")[0], "Second")]


def test_debeziums_placeholder_leaves_a_long_text_alone(serve, lab):
    bridge = serve()
    bridge.deliver("Customer", {"GUIDCustomer": 1, "Notes": "Long"})

    bridge.deliver("Customer", {"GUIDCustomer": 1, "Name": "Ann", "Notes": "__debezium_unavailable_value"})

    assert live(lab, "Name", "Notes") == [("Ann", "Long")]


def test_text_that_is_matched_on_is_never_cut(serve, lab):
    bridge = serve(Systems={"default": {"MatchFields": ["Code"]}})

    run = bridge.deliver("Coupon", [{"GUIDCoupon": n, "Code": f"{'x' * 16}{n}"} for n in (1, 2)])

    assert (codes(bridge, run), lab.rows("Coupon")) == ([("1", "too_long"), ("2", "too_long")], [])


def test_amounts_dates_and_headers_with_one_meaning_need_no_option(serve, lab):
    content = 'GUIDOrder,Total,Placed At\n1,"1,204.50",2024/03/14\n2,"1.204,50",14 Mar 2024\n3,"9,90",14.03.2024\n'

    _, problems = load(serve(), "Order", "o.csv", content)

    day = "2024-03-14 00:00:00"
    assert (problems, columns(lab, "Order", "Total", "PlacedAt")) == (
        [],
        [("1204.50", day), ("1204.50", day), ("9.90", day)],
    )


def test_a_columns_other_cells_settle_a_spelling_and_nothing_else_does(serve, lab):
    bridge = serve()

    load(bridge, "Order", "o.csv", 'GUIDOrder,Total,placed_at\n1,"1,204",01/04/2024\n2,3.50,14/03/2024\n')
    _, problems = load(bridge, "Order", "o.csv", 'GUIDOrder,Total,placed_at\n3,"1,204",01/04/2024\n')

    assert columns(lab, "Order", "Total", "PlacedAt") == [
        ("1204.00", "2024-04-01 00:00:00"),
        ("3.50", "2024-03-14 00:00:00"),
    ]
    assert ["DateFormat" in problem["detail"] or "Separator" in problem["detail"] for problem in problems] == [True] * 2


def test_a_year_of_two_digits_is_not_written_decades_ahead(serve, lab):
    bridge = serve(DateFormat="%d/%m/%y")

    run = bridge.deliver("Order", [{"GUIDOrder": 1, "PlacedAt": "14/03/67"}, {"GUIDOrder": 2, "PlacedAt": "14/03/24"}])

    assert (counts(run), held(bridge, "Order")) == ({"created": 1, "waiting": 1}, {"doubtful_date": 1})


def test_a_row_without_a_version_does_not_undo_a_delete_however_often_it_comes(serve, lab):
    bridge = serve(Mappings={"old": {"Entity": "Customer", "GUIDTemplate": "{~D:Record.id~}"}})
    bridge.deliver("Customer", {"GUIDCustomer": 1, "$sourceVersion": 1})
    bridge.post("Customer", {"GUIDCustomer": 1, "Deleted": True, "$sourceVersion": 2})

    for _ in range(3):
        load(bridge, "Customer", "c.csv", "id,Name\n1,Old\n", mapping="old")

    assert (held(bridge), live(lab, "Name")) == ({"unversioned": 1}, [])


def test_two_spellings_of_a_column_share_their_order_and_their_version(serve, lab):
    bridge = serve()
    for fields in ({"PlacedAt": "2020-01-01"}, {"placed_at": "2024-03-14"}, {"Total": 5}):
        bridge.post("Order", {"GUIDOrder": 1, **fields})
    bridge.deliver("Order", {"GUIDOrder": 2, "PlacedAt": "2024-03-14", "$sourceVersion": 5})
    bridge.deliver("Order", {"GUIDOrder": 2, "placed_at": "2020-01-01", "$sourceVersion": 1})

    assert columns(lab, "Order", "PlacedAt") == [("2024-03-14 00:00:00",)] * 2


def test_the_same_cells_are_read_anew_when_their_column_shows_another_order(serve, lab):
    bridge, rows = serve(), "".join(f"{n},01/04/2024\n" for n in range(300))

    for telling in ("14/03/2024", "03/14/2024"):
        load(bridge, "Order", "o.csv", f"GUIDOrder,PlacedAt\n{rows}x,{telling}\n")

    assert set(columns(lab, "Order", "PlacedAt")) == {("2024-01-04 00:00:00",), ("2024-03-14 00:00:00",)}


@pytest.mark.parametrize(
    ("totals", "written"),
    [(["0,125", "1.204"], ["0.13"]), (["1,200", "12,000", "2,500", "3,50"], ["3.50"])],
    ids=["a point among commas", "one slip among thousands"],
)
def test_a_column_that_contradicts_itself_settles_nothing(serve, lab, totals, written):
    load(serve(), "Order", "o.csv", "GUIDOrder;Total\n" + "".join(f"{n};{total}\n" for n, total in enumerate(totals)))

    assert [total for (total,) in columns(lab, "Order", "Total")] == written


def test_text_that_was_cut_is_sent_whole_once_its_column_is_wider(serve, sandbox):
    bridge, records = serve(), [{"GUIDCustomer": n, "Tier": "x" * 20} for n in (1, 2)]
    bridge.deliver("Customer", records)
    sandbox.tables["Customer"].columns["Tier"] = ("String", "32")

    bridge.deliver("Customer", records[0])
    assert [len(tier) for (tier,) in live(sandbox, "Tier")] == [20, 16]
    bridge.repair()
    assert [len(tier) for (tier,) in live(sandbox, "Tier")] == [20, 20]


def test_a_column_that_has_the_day_after_the_year_swaps_no_date(serve, lab):
    rows = "".join(f"{day},2024-{day:02}-03\n" for day in range(1, 29))

    load(serve(), "Order", "o.csv", f"GUIDOrder,PlacedAt\n{rows}")

    assert columns(lab, "Order", "PlacedAt") == [("2024-03-03 00:00:00",)]


@pytest.mark.parametrize("line", ["--,----", "GUIDAUTHOR,NAME", "Count,2", "ORA-01555: snapshot too old, rollback"])
def test_a_line_that_a_tool_has_printed_makes_no_row(serve, lab, line):
    load(serve(), "Author", "a.csv", f"GUIDAuthor,Name\n1,Ann\n{line}\n2,Bo\n", partial=True)

    assert columns(lab, "Author", "Name") == [("Ann",), ("Bo",)]
