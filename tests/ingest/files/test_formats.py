"""Numbers and dates arrive as their options say, or fail with the option that is needed."""

import pytest

from tests.ingest.files.posting import columns, load
from tests.lab.bridge import counts


def test_dates_are_the_right_moment_or_fail(serve, lab):
    dates = ["1712102400000", "20240301102030Z", "2024-03-01 02:20:30.000000 PM -08:00"]
    bridge = serve()

    run = bridge.deliver("Order", [{"GUIDOrder": n, "PlacedAt": date} for n, date in enumerate(dates)])

    assert [problem["code"] for problem in bridge.problems(run)] == ["invalid_value"] * 2
    assert columns(lab, "Order", "PlacedAt") == [("2024-03-01 22:20:30",)]


@pytest.mark.parametrize(
    ("amount", "options", "stored"),
    [
        ("£23,705", {"Currency": "£", "ThousandsSeparator": ","}, "23705.00"),
        ("1,200", {"ThousandsSeparator": ","}, "1200.00"),
        ("1,250", {"DecimalSeparator": ","}, "1.25"),
    ],
)
def test_an_amount_is_read_by_the_options_that_its_refusal_names(serve, lab, amount, options, stored):
    table = f'GUIDOrder,Total\n1,"{amount}"\n'
    _, [problem] = load(serve(), "Order", "o.csv", table)
    assert all(name in problem["detail"] for name in options)

    assert counts(serve(**options).run()) == {"created": 1}
    assert columns(lab, "Order", "Total") == [(stored,)]


def add_one(source, marshaled):
    marshaled["Total"] = float(marshaled["Total"]) + 1


def test_formats_apply_to_their_column_and_not_again_to_what_a_hook_makes_of_it(serve, lab):
    bridge = serve(Formats={"total": {"Divide": 100}, "PlacedAt": {"DateFormat": "unix"}}, MarshalHook=add_one)

    bridge.deliver("Order", {"GUIDOrder": 1, "Total": 1250, "PlacedAt": 1709288430})

    assert columns(lab, "Order", "Total", "PlacedAt") == [("13.50", "2024-03-01 10:20:30")]


def test_a_mapping_writes_a_number_as_its_column_reads_it(serve, lab):
    mapping = {"Entity": "Order", "GUIDTemplate": "{~D:Record.id~}", "Mappings": {"Total": "{~D:Record.sum~}"}}
    bridge = serve(Formats={"Total": {"ThousandsSeparator": "."}}, Mappings={"m": mapping})

    bridge.post("Order", '[{"id": 1, "sum": 1.251}, {"id": 2, "sum": "1.251"}]', mapping="m")
    bridge.run()

    assert columns(lab, "Order", "Total") == [("1.25",), ("1251.00",)]


@pytest.mark.parametrize("formats", [{"Totl": {"Divide": 100}}, {"Status": {"Divide": 100}}])
def test_a_format_that_could_have_no_effect_fails_the_entitys_records(serve, lab, formats):
    bridge = serve(Systems={"default": {"Entities": {"Order": {"Formats": formats}}}})

    [problem] = bridge.problems(bridge.deliver("Order", {"GUIDOrder": 1, "Total": 1250}))

    assert (problem["code"], lab.rows("Order")) == ("unknown_column", [])
