import io
from contextlib import suppress
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.files.errors import UnreadableInput
from app.files.reading import read_rows
from app.files.sources import Row, Source
from app.mapping.cascade import compile_mapping
from app.mapping.errors import BadMapping
from app.mapping.formulas.functions import FUNCTIONS
from app.mapping.transform import Transform
from app.records.jsonio import encode, to_text
from app.records.options import AdapterOptions

ITEM = {"Entity": "Item", "GUIDTemplate": "{~D:Record.id~}", "Lookups": {"tier": {"G": "gold", "1": 10}}}
ROW = {"id": 1, "code": "007", "word": " Ada ", "empty": "", "none": None, "price": "0.10", "mark": "\\N", "no": "No"}
ROW |= {"lines": [{"n": 2, "kind": "a"}, {"n": Decimal("0.5"), "kind": "b"}], "day": "31/01/2024", "yes": True}


def formulas(**texts):
    return {"Mappings": {name: {"Formula": text} for name, text in texts.items()}}


def made(rows, mapping, **options):
    """`rows` is CSV text or a list."""
    transform = Transform(
        [compile_mapping(ITEM | {"Mappings": {}} | mapping)], options_for=lambda _: AdapterOptions(**options)
    )
    if isinstance(rows, str):
        return list(transform.records(read_rows(Source(io.BytesIO(rows.encode()), "csv"))))
    return list(transform.records(Row(*row) for row in enumerate(rows)))


def records(rows, mapping, **options):
    return [it.problem.code if it.problem else it.record for it in made(rows, mapping, **options)]


def doubts(incoming):
    return [warning.code for warning in (incoming.origin.warnings if incoming.origin else ()) if warning.code.is_doubt]


@pytest.mark.parametrize(
    ("formula", "as_json"),
    [
        ("Record.price * 3", "0.3"),
        ("Record.price * 1000", "100"),
        ("12345678901234567890 * 10 + Record.id", "123456789012345678901"),
        ("TOFIXED(Record.price * 5, 2)", "0.50"),
        ('CONCAT(Record.code, "-", Record.code + 1, Record.none, Record.mark)', '"007-8"'),
        ("CONCAT(UPPER(TRIM(Record.word)), LOWER('B'))", '"ADAb"'),
        ('JOIN(" ", Record.empty, "a", Record.none, "b")', '"a b"'),
        ('REPLACE(Record.day, "/", ".")', '"31.01.2024"'),
        ('SPLIT(" a, ,b ,", ",")', '["a","b"]'),
        ('SPLIT(Record.none, ",")', "[]"),
        ("SLICE(Record.code, 0, 2)", '"00"'),
        ("COALESCE(Record.absent, Record.none, Record.empty, Record.mark, 0, 1)", "0"),
        ("NUMBER(Record.code)", "7"),
        ("NUMBER(Record.empty)", '""'),
        ('DATE("02/01/2024", "%d/%m/%Y")', '"2024-01-02T00:00:00.000Z"'),
        ("DATEADDMONTHS(Record.day, 1)", '"2024-02-29T00:00:00.000Z"'),
        ('LOOKUP("tier", Record.id) + 1', "11"),
        ('LOOKUP("tier", Record.code, "none")', '"none"'),
        ("SUM(Record.lines[].n) + MAX(1, 2)", "4.5"),
        ('FINDFIRSTVALUEBYEXACTMATCH(Record.lines, "kind", "b", "n")', "0.5"),
        ("Record.price * 2 > 100", "false"),
        ('Record.word == "Bob"', "false"),
        ('Record.code == "7"', "false"),
        ("Record.code == 7", "true"),
        ('Record.price == "0.1"', "true"),
        ('"10" > "9"', "true"),
        ("DATE(Record.day) == '2024-01-31'", "true"),
        ('Record.day > "2023-12-31"', "true"),
        ("AND(Record.none == Record.empty, Record.none == null, Record.yes == true, NOT(Record.no))", "true"),
        ("OR(Record.id == 1, Record.word + 1)", "true"),
        ("Record.empty ? 1 / Record.empty :: -1", "-1"),
        ('WHEN(1 > 2, "a", "b")', '"b"'),
    ],
)
def test_results_keep_their_type_and_every_digit(formula, as_json):
    assert to_text(records([ROW], formulas(V=formula))[0]["V"]) == as_json


@pytest.mark.parametrize(
    ("formula", "said"),
    [
        ("Record.word + 1", 'Record.word is " Ada ", which is not a number'),
        ("Record.absent + 1", "Record.absent has no value"),
        ("Record.empty >= 10", "Record.empty has no value"),
        ('Record.word > "10"', 'Record.word is " Ada "'),
        ('"01/02/2024" > "2024-01-15"', '"01/02/2024", which is not an ISO 8601 date'),
        ("Record.code / (Record.id - 1)", "7 is divided by zero"),
        ("Record.code ^ 9 ^ 9 ^ 9", "more than 100 digits"),
        ("SQRT(-Record.id)", 'SQRT of "-1" has no result'),
        ('LOOKUP("tier", Record.code)', 'Record.code is "007", which the table "tier"'),
        ("Record.lines[0] == 'a'", "which is not text"),
        ("CONCAT(Record.lines[0])", "which is not text"),
        ("UPPER(Record.lines)", "Record.lines is"),
        ("DATEFROMPARTS(2024, 2, 30)", "Day is out of range"),
        ('"1,250" * 1', "DecimalSeparator"),
        ('"12,50" * 1', "decimal comma"),
        ("REPLACE(" * 9 + "'aaaaaaaaaa'" + ", 'a', 'aaaaaaaaaaaaaaaaaaaa')" * 9, "16,000,000 characters"),
    ],
)
def test_a_fault_is_a_bad_row_that_names_the_field_and_the_value(formula, said):
    (problem,) = (incoming.problem for incoming in made([ROW], formulas(V=formula)))
    assert (problem.code, problem.field) == ("invalid_value", "V")
    assert said in problem.detail


@pytest.mark.parametrize(
    ("mapping", "said"),
    [
        (formulas(V="Record.a +"), r'the field "V": At character 11 .* ends too early'),
        (formulas(V="Record.first name"), "character 14 .* braces"),
        (formulas(V="1 + CONCT(1)"), "character 5 .* Did you mean CONCAT"),
        (formulas(V="TRIM(1, 2)"), "TRIM takes 1 argument, and has 2"),
        (formulas(V="IF(1, 2, 3)"), "IF takes 4 to 5 arguments"),
        (formulas(V='IF(1, "=>", 2, 3)'), "second argument of IF"),
        (formulas(V='LOOKUP("tiers", 1)'), 'may be "tier"'),
        (formulas(V="gold"), '"gold" is unknown'),
        (formulas(V="Item.a"), "with Each"),
        (formulas(V="{~D:Record.a~} + 1"), "Record.name"),
        (formulas(V="9 ^ 9 ^ 9 ^ 9"), "more than 100 digits"),
        (formulas(V="(" * 4000 + "1" + ")" * 4000), "more than 100 deep"),
        (formulas(V="-" * 4000 + "1"), "more than 100 deep"),
        (formulas(**{f"V{n}": f"'{n:9000}'" for n in range(30)}), "200,000 characters"),
        ({"Mappings": {"V": {"formula": "1"}}}, "Formula"),
        ({"Where": "Record.a = 1"}, "In Where: .* Compare with =="),
        ({"Solvers": ["x = MAP VAR a FROM IncomingRecord.b : a"]}, "MAP is not supported"),
        ({"Lookups": {"tier": "/etc/hostname"}}, "Only a configuration or mapping file"),
        ({"From": "people", "GUIDTemplate": ""}, "With From"),
    ],
)
def test_what_no_row_could_make_right_is_refused_with_its_place(mapping, said):
    with pytest.raises(BadMapping, match=said):
        compile_mapping(ITEM | mapping)


def test_a_list_that_doubles_is_stopped():
    solvers = ["x = 1", *["x = CREATEARRAYFROMABSOLUTEVALUES(x, x)"] * 60, "NewRecordPrototype.V = x"]
    assert records([ROW], {"Solvers": solvers}) == ["invalid_value"]


def test_numbers_and_dates_are_read_by_the_fields_options():
    mapping = formulas(N="Record.n * 2", D="DATEADDMONTHS(Record.d, 1)")
    options = {"DecimalSeparator": ",", "Currency": "€", "DateFormat": "%d.%m.%Y", "TimeZone": "Europe/Berlin"}
    assert records("id;n;d\n1;1.250,25 €;01.03.2024\n", mapping, **options) == [
        {"GUIDItem": "1", "N": Decimal("2500.5"), "D": "2024-03-31T22:00:00.000Z"}
    ]


def test_an_absent_member_clears_nothing():
    mapping = formulas(
        A="CONCAT(Record.a, Record.b)", B="Record.kind == 1 ? Record.a :: Record.b", GUIDOwner="Record.b"
    )
    mapping["Mappings"]["C"] = "{~D:Record.c~}"
    mapping["Solvers"] = ["IncomingRecord.c = UPPER(IncomingRecord.b)"]
    assert records([{"id": 1, "kind": 1, "a": "x"}], mapping) == [{"GUIDItem": "1", "B": "x"}]
    assert records([{"id": 1}], formulas(V="Record.a * 2") | {"OmitMissing": True}) == [{"GUIDItem": "1"}]


@pytest.mark.parametrize(
    "mapping",
    [
        formulas(V="COALESCE(Record.company, Record.id)"),
        {"Where": "Record.company != 1"},
        {"Each": {"Formula": 'SPLIT(Record.company, ",")'}},
        {"Solvers": ["x = UPPER(IncomingRecord.company)"]},
    ],
)
def test_a_table_must_have_the_columns_that_formulas_read(mapping):
    with pytest.raises(UnreadableInput, match=r'"company".*nearest is "companies"'):
        made("id,companies\n1,a\n", mapping)


def test_a_blank_result_obeys_on_blank_and_a_null_clears():
    rows = [{"id": 1, "a": ""}, {"id": 2, "a": None}]
    assert [record["V"] for record in records(rows, formulas(V="NUMBER(Record.a)"), OnBlank="keep")] == ["", None]


def test_keys_and_references_have_the_checks_of_templates():
    mapping = formulas(GUIDOwner='CONCAT("O-", Record.owner)') | {
        "GUIDTemplate": {"Formula": "CONCAT('K', TRIM(Record.id))"}
    }
    good, empty, shortened, null = made("id,owner\n 1 ,\n,2\n1.2E+11,3\nNULL,4\n", mapping)
    assert (good.record, doubts(good)) == ({"GUIDItem": "K1", "GUIDOwner": ""}, [])
    assert (doubts(empty), doubts(shortened), null.problem.code) == (["empty_key"], ["doubtful_key"], "invalid_key")


def test_the_word_null_is_a_doubt_until_it_is_declared():
    table, mapping = "id,a\n1,NULL\n", formulas(V="Record.a ? 1 :: 0")
    assert doubts(*made(table, mapping)) == ["null_text"]
    assert records(table, {"Where": "Record.a"}) == ["null_text"]
    assert records(table, mapping, NullValues=["NULL"]) == [{"GUIDItem": "1", "V": 0}]


def test_where_and_delete_when():
    mapping = {"Where": "Record.total >= 10", "DeleteWhen": 'Record.state != "open"'}
    rows = [
        {"total": "9"},
        {"total": "10", "state": "open"},
        {"total": 11, "state": "x"},
        {"total": 12},
        {"total": "n/a"},
    ]
    found = records([row | {"id": n} for n, row in enumerate(rows)], mapping)
    assert [it if isinstance(it, str) else (it["GUIDItem"], "Deleted" in it) for it in found] == [
        ("1", False),
        ("2", True),
        ("3", False),
        "invalid_value",
    ]


def test_each_within_and_version_take_formulas():
    mapping = formulas(GUIDOrder="Record.id", Name="UPPER(Item)") | {
        "Each": {"Formula": 'SPLIT(Record.tags, ",")'},
        "GUIDTemplate": {"Formula": 'CONCAT(Record.id, "-", Item)'},
        "Where": 'Item != "x"',
        "Within": "GUIDOrder",
        "Version": {"Formula": "Record.v * 2"},
    }
    child, whole, emptied = records(
        [{"id": 1, "tags": "a, x", "v": 2}, {"id": 2, "tags": None, "v": 1}, {"id": 3, "v": 1}], mapping
    )
    assert child == {"GUIDItem": "1-a", "GUIDOrder": "1", "Name": "A", "$sourceVersion": 4}
    assert (whole["$children"]["items"], emptied["$children"]["items"]) == ([{"GUIDItem": "1-a"}], [])


def test_solvers_compute_with_variables_and_keep_a_value_that_is_there():
    solvers = [
        "net = IncomingRecord.price * 2",
        "IncomingRecord.word ?= 'new'",
        "IncomingRecord.empty ?= TOFIXED(net + RowIndex, 2)",
        "NewRecordPrototype.Big = net > 1",
    ]
    mapping = {"Solvers": solvers, "Mappings": {"V": "{~D:Record.word~}{~D:Record.empty~}"}}
    assert records([ROW], mapping) == [{"GUIDItem": "1", "Big": "0", "V": " Ada 1.20"}]


def test_a_solver_sets_its_number_whatever_an_earlier_formula_lacked():
    rows, count = [{"id": 1}, {"id": 2}], "NewRecordPrototype.Count = 5"
    after_a_solver = {"Solvers": ["word = TRIM(IncomingRecord.word)", count]}
    after_the_row_before = {"Solvers": [count]} | formulas(Word="TRIM(Record.word)")
    for mapping in (after_a_solver, after_the_row_before):
        assert records(rows, mapping) == [{"GUIDItem": "1", "Count": "5"}, {"GUIDItem": "2", "Count": "5"}]


ODD = ["", "1e99", "-1", "0.5", "2024-01-31", "0001-01-01", "%", "\0", "\ud800", None, True, 10**5000, [], [[1], None]]
ODD += [Decimal("1e-999999999"), Decimal("1e999999999"), 10**18, {"a": {}}, [{"a": 1}, "a"], "a", "9999-12-31"]
NAMES = [*FUNCTIONS, "WHEN", "COALESCE", "AND"]


@settings(max_examples=1500, deadline=None, database=None, derandomize=True)
@given(
    st.sampled_from([*(f"{name}({{}})" for name in NAMES), *(f"Record.a {sign} ({{}})" for sign in [*"+/%^<", "=="])]),
    st.lists(st.sampled_from(["Record.a", "Record.b", "Record.c", "Record.a[].a"]), min_size=1, max_size=4),
    st.tuples(*[st.integers(0, len(ODD) - 1)] * 3),
)
def test_any_function_of_any_values_gives_a_record_or_a_bad_row(shape, arguments, picks):
    row = {"id": 1} | {name: ODD[pick] for name, pick in zip("abc", picks, strict=True)}
    with suppress(BadMapping):
        (incoming,) = made([row], formulas(V=shape.format(", ".join(arguments))), TimeZone="Asia/Tokyo")
        assert encode(incoming.problem.shown() if incoming.problem else incoming.record)


def test_where_does_not_leave_a_row_out_because_of_a_damaged_cell():
    for where in ("Record.state == 'ok'", {"Record.state": "ok"}):
        assert records("id,name,state\n1,a,#N/A\n2,b\n3,c,no\n4,#N/A,no\n", {"Where": where}) == [
            "error_cell",
            "short_row",
        ]


def test_only_a_word_that_means_true_deletes():
    found = records("id,gone\n1,F\n2,T\n3,nein\n4,2024-03-01\n", {"DeleteWhen": "Record.gone"})
    assert [it if isinstance(it, str) else "Deleted" in it for it in found] == [False, True, "invalid_value", True]
    assert "Deleted" in records([{"id": 1, "b": 1}], {"DeleteWhen": "OR(Record.a == 1, Record.b == 1)"})[0]


def test_each_item_cannot_go_through_all_of_a_long_list():
    mapping = formulas(V="Item / SUM(Record.all)") | {"Each": "Record.all", "GUIDTemplate": "{~D:Item~}"}
    assert len(records([{"all": [1] * 300}], mapping)) == 300
    *some, last = records([{"all": [1] * 300 + [None] * 400_000}], mapping)
    assert (len(some), last) == (4, "invalid_value")
