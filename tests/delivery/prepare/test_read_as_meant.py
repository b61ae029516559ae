"""Options and names must not change what a value means, judged by Meadow's rows."""

from decimal import Decimal

import pytest

from app.records.fields import Fields
from app.records.options import AdapterOptions
from tests.lab.bridge import counts
from tests.lab.typed_rows import live

pytestmark = pytest.mark.usefixtures("either_database")


def add_tier(source, marshaled):
    if source.get("Status") == "VIP":
        marshaled["Tier"] = "Premium"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("template", "name", "price"),
    [
        ("{~D:Record.n~}", "1.5", "1.50"),
        ("-{~D:Record.n~}", "-1.5", "-1.50"),
        ("{~D:Record.n~} EUR", "1.5 EUR", "1.50"),
        ("{~D:Record.copy~}", "1.5", "1.50"),
        ("{~D:Fable.Math.roundPrecise(Record.n,1)~}", "1.5", "1.50"),
    ],
)
def test_a_json_number_keeps_its_point_under_a_decimal_comma(serve, lab, template, name, price):
    mapping = {
        "Entity": "Product",
        "Solvers": ["IncomingRecord.copy = IncomingRecord.n"],
        "GUIDTemplate": "{~D:Record.id~}",
        "Mappings": {"Name": template, "Price": template},
    }
    bridge = serve(
        DecimalSeparator=",", Currency="EUR", Allow=["decimal_point"] * ("EUR" in template), Mappings={"m": mapping}
    )

    bridge.wait(bridge.post("Product", '[{"id": 1, "n": 1.5}, {"id": 2, "n": 1.125}]', mapping="m", run=True)["run"])

    first, second = sorted(live(lab, "GUIDProduct", "Name", "Price", entity="Product"))
    assert (first[1:], abs(second[2]) < 2) == ((name, Decimal(price)), True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "january", "february"),
    [
        ({"DateFormat": "%d%m%Y"}, "31012024", "01022024"),
        ({"DateFormat": "%d%m%Y"}, 31012024, 1022024),
        ({"DateFormat": "%m.%Y"}, "12.2023", "02.2024"),
        ({"DateFormat": "%Y%m%d"}, "20240131", "20240201"),
        ({"DateFormat": "%d%m%Y"}, 9, 10),
        ({"DateFormat": "%y%m%d"}, 100, 101),
        ({"DateFormat": "%d%m%y"}, 10099, 10100),
        ({"DateFormat": "%m%d%y"}, 10268, 10269),
        ({"DateFormat": "%d%m%Y", "Formats": {"v": {"DateFormat": None}}}, 1011899, 1011900),
        ({"Entities": {"Customer": {"Formats": {"v": {"DateFormat": "%m%d%y"}}}}}, "123123", "020124"),
    ],
)
def test_a_version_is_compared_as_the_date_that_its_format_makes_it(serve, meadow, options, january, february):
    bridge = serve(VersionField="v", Systems={"default": options})

    for name, version in [("January", january), ("February", february), ("late", january)]:
        bridge.deliver("Customer", {"GUIDCustomer": 1, "v": version, "Name": name})

    assert live(meadow, "Name") == [("February",)]


def test_words_that_start_with_guid_are_no_references():
    fields = Fields("Order", AdapterOptions())
    words = ["Guidance", "guidance", "GUIDANCE", "Guide", "GuideName", "guide_name", "GUIDE TEXT", "Guidelines"]
    references = ["GUIDEmployee", "guidemployee", "GUIDEMPLOYEE", "GuidIngredient", "guidingredient", "GUIDE2E"]
    assert [name for name in words + references if fields.reference(name)] == references


def test_a_column_named_guidance_is_a_plain_column(serve):
    bridge = serve(worker=False, Strict=True, Formats={"Guidance": {"OnBlank": "keep"}})
    table = 'GUIDBook,Guidance\n1,"17.0"\n2,\n'

    bridge.post("Book", table, format="csv")

    assert [item["record"] for item in bridge.buffer("Book")] == [
        {"GUIDBook": "1", "Guidance": "17.0"},
        {"GUIDBook": "2"},
    ]


def test_a_field_that_only_a_hook_reads_passes_strict_once_it_is_listed(serve, meadow):
    record = {"GUIDCustomer": 1, "Status": "VIP"}
    bridge = serve(MarshalHook=add_tier, Strict=True)
    assert "ExtraFields" in bridge.problems(bridge.deliver("Customer", record))[0]["detail"]
    bridge = serve(MarshalHook=add_tier, Strict=True, ExtraFields=["Status"])

    run = bridge.deliver("Customer", {"GUIDCustomer": 2, "Nmae": "misspelt"})

    assert (counts(run), live(meadow, "Tier")) == ({"created": 1, "failed": 1}, [("Premium",)])


def test_a_snapshots_dry_run_removes_the_addressed_rows_that_its_run_does(serve, either_database, meadow):
    bridge, rows = serve(), [{"_GUIDCustomer": "first-row"}, {"_GUIDCustomer": "second-row"}]
    bridge.deliver("Customer", rows)

    dry = bridge.post("Customer", rows[:1], snapshot=True, dry_run=True)
    real = bridge.post("Customer", rows[:1], snapshot=True, run=True)

    assert (dry["removed"], counts(dry["run"])) == (real["removed"], counts(bridge.wait(real["run"])))
    assert (dry["removed"], live(meadow, "GUIDCustomer")) == (1, [("first-row",)])
