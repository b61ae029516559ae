import io
from decimal import Decimal

import pytest

from app.files.errors import UnreadableInput
from app.files.reading import read_rows
from app.files.sources import Row, Source
from app.mapping.cascade import compile_mapping
from app.mapping.errors import BadMapping
from app.mapping.transform import Transform

ITEM = {"Entity": "Item", "GUIDTemplate": "I{~D:Record.id~}", "Mappings": {"V": "{~D:Record.v~}"}}
ROUND = "{~D:Fable.Math.roundPrecise(Record.v,2)~}"
AUTHOR = {
    "Entity": "Author",
    "MultipleGUIDUniqueness": True,
    "Solvers": ['NewRecordsGUIDUniqueness = STRINGGETSEGMENTS(IncomingRecord.v,",")'],
    "GUIDTemplate": "A_{~PascalCaseIdentifier:Record._GUIDUniqueness~}",
    "Mappings": {"Name": "{~D:Record._GUIDUniqueness~}"},
}


def run(given, *mappings, **options):
    """`given` is CSV text or a list of rows."""
    transform = Transform(
        [compile_mapping(mapping) if isinstance(mapping, dict) else mapping for mapping in mappings], **options
    )
    if isinstance(given, str):
        rows = read_rows(Source(io.BytesIO(given.encode()), "csv"), transform.expected_columns)
    else:
        rows = (Row(*row) for row in enumerate(given))
    return [made.problem.code if made.problem else made.record for made in transform.records(rows)], transform


def codes(transform):
    return [(warning.code, warning.count) for warning in transform.warnings]


def field(template, value, **options):
    return run([{"id": 1, "v": value}], ITEM | {"Mappings": {"V": template}}, **options)[0][0]["V"]


def test_one_pass_feeds_several_entities():
    records, _ = run('id,v\n1,"Al, Bo"\n', ITEM, AUTHOR)
    assert records == [
        {"GUIDItem": "I1", "V": "Al, Bo"},
        {"GUIDAuthor": "A_Al", "Name": "Al"},
        {"GUIDAuthor": "A_Bo", "Name": " Bo"},
    ]


def test_a_column_matches_exactly_first_and_then_without_case_or_blanks():
    assert run(" ID ,V,v\n1,far,near\n2,far\n", ITEM)[0] == [
        {"GUIDItem": "I1", "V": "near"},
        {"GUIDItem": "I2"},
    ]


@pytest.mark.parametrize(
    "mapping",
    [
        {"Mappings": {"V": "{~D:Record.email~}"}},
        {"Mappings": {"V": "{~D:Record.email:none~}"}},
        {"Mappings": {"V": "{~D:Record.email~}"}, "OmitMissing": True},
        {"Mappings": {}, "DeleteWhen": {"Record.email": None}},
        {"Mappings": {}, "Where": {"Record.email": {"Not": None}}},
    ],
)
def test_a_table_with_a_renamed_column_is_refused_with_the_nearest_header(mapping):
    with pytest.raises(UnreadableInput, match=r'reads the column "email".* The nearest is "E-mail"'):
        run("id,name,E-mail\n1,x,y\n", ITEM | mapping)


def test_a_table_may_lack_a_column_that_has_a_default_or_under_omit_missing():
    assert run("id,w\n1,x\n", ITEM | {"Mappings": {"V": "{~D:Record.v:none~}"}})[0] == [{"GUIDItem": "I1", "V": "none"}]
    assert run("id,w\n1,x\n", ITEM | {"OmitMissing": True})[0] == [{"GUIDItem": "I1"}]


def test_a_member_that_a_row_lacks_is_left_out_and_a_null_clears():
    records, transform = run([{"id": 1}, {"id": 2, "v": None}], ITEM)
    assert (records, codes(transform)) == ([{"GUIDItem": "I1"}, {"GUIDItem": "I2", "V": ""}], [])
    assert codes(run([{"id": 1}, {"id": 2}], ITEM)[1]) == [("missing_column", 2)]


def test_a_member_that_a_row_lacks_deletes_nothing_unless_null_is_asked_for():
    assert run([{"id": 1}], ITEM | {"DeleteWhen": {"Record.active": {"Not": "Y"}}})[0] == [{"GUIDItem": "I1"}]
    assert run([{"id": 1}], ITEM | {"DeleteWhen": {"Record.active": None}})[0][0]["Deleted"] is True


def test_a_table_without_the_key_column_is_refused_before_its_rows_merge():
    with pytest.raises(UnreadableInput, match='column "id", but the header has "key", "v"'):
        run("key,v\n1,x\n", ITEM)


def test_no_row_vanishes_uncounted():
    records, transform = run([None, {"v": ""}, {"v": "\ud800"}, {"v": "Al"}], AUTHOR)
    assert records == ["not_an_object", "invalid_text", {"GUIDAuthor": "A_Al", "Name": "Al"}]
    assert [(bad.position, bad.entity) for bad in transform.bad_rows] == [(0, "Author"), (2, "Author")]
    assert codes(transform) == [("no_items", 1)]
    assert run([{"v": 1}], ITEM | {"GUIDTemplate": "{~D:Record.id~}"})[0] == ["missing_key"]


def test_a_comprehension_leaves_a_row_of_totals_out_with_a_note():
    transform = Transform([compile_mapping(ITEM)])
    made = transform.comprehension(read_rows(Source(io.BytesIO(b"id,v\n1,5\nTotal,5\n"), "csv")))
    assert (list(made["Item"]), codes(transform), transform.bad_rows) == (["I1"], [("total_row", 1)], [])


def test_the_worst_collapse_comes_first_and_outer_blanks_are_none():
    names = ["René", "Renè", "Al", " Al ", "山田", "Иван", "ليلى"]
    _, transform = run([{"v": name} for name in names], AUTHOR)
    assert codes(transform) == [("guid_collapse", 5)]
    assert '"A_"' in transform.warnings[0].detail


def test_warnings_are_bounded():
    _, transform = run([{"v": f"{'a' * length}{digit}"} for length in range(1, 101) for digit in "12"], AUTHOR)
    assert codes(transform) == [("guid_collapse", 200)]
    assert "99 more GUIDs" in transform.warnings[0].detail


@pytest.mark.parametrize(
    ("cell", "right", "original"),
    [('"a ""b"""', 'a "b"', "a &quot;b&quot;"), ('"a\nb"', "a\nb", "ab"), ('a "b"', 'a "b"', "a b")],
)
def test_a_csv_cell_is_right_in_fields_and_the_originals_in_guids(cell, right, original):
    template = "{~D:Record.v~}"
    mapping = ITEM | {"GUIDTemplate": template, "Mappings": {"V": template, "GUIDBin": template}}
    records, transform = run(f"id,v\n1,{cell}\n", mapping)
    assert records == [{"GUIDItem": original, "V": right, "GUIDBin": original}]
    assert codes(transform) == [("damaged_guid", 1)] * 2


def test_the_space_after_each_delimiter_stays_in_guids_only():
    records, _ = run('note, v, id\n"a ""b""", x, 7\n', ITEM)
    assert records == [{"GUIDItem": "I 7", "V": "x"}]


def test_doubled_quotes_in_csv_do_not_end_a_split():
    records, _ = run('id,v\n1,"Al ""Ace"" Ray,Bo"\n', AUTHOR)
    assert records == [
        {"GUIDAuthor": "A_AlQuotAceQuotRay", "Name": 'Al "Ace" Ray'},
        {"GUIDAuthor": "A_Bo", "Name": "Bo"},
    ]


@pytest.mark.parametrize(
    ("tag", "value", "guid"),
    [
        ("{~D:Record.v~}", [1, [2]], "I1,2"),
        ("{~D:Record.v~}", "undefined", "I"),
        (ROUND, "1.55", "I2"),
        (ROUND, "", "INaN"),
        (ROUND, "abc", "I0"),
    ],
)
def test_a_damaged_guid_is_kept_with_a_warning(tag, value, guid):
    records, transform = run([{"v": value}], ITEM | {"GUIDTemplate": f"I{tag}"})
    assert records[0]["GUIDItem"] == guid
    assert ("damaged_guid", 1) in codes(transform)


def test_a_guid_that_the_original_left_empty_is_made_right():
    assert run([{"id": "7"}], ITEM | {"GUIDTemplate": "{~D:id~}"})[0][0]["GUIDItem"] == "7"


@pytest.mark.parametrize("name", ["No.", "x[1]", "Price (USD)", "dc:title"])
def test_any_column_name_can_be_the_key(name):
    text = f"{name},v\n1,a\n2,b\n"
    assert run(text)[0][1] == {"GUIDRecords": "GUID-Records-2", name: "2", "v": "b"}
    for address in (f'Record["{name}"]', f"Record.{name}"):
        records, transform = run(text, ITEM | {"GUIDTemplate": f"I{{~D:{address}~}}"})
        assert [record["GUIDItem"] for record in records] == ["I1", "I2"]
    assert codes(transform) == [("repaired_guid", 2)]


def test_numbers_keep_their_digits():
    assert field("{~D:Record.v~}", 2**70 + 1) == "1180591620717411303425"
    assert field("{~D:Record.v~}", Decimal("0.12345678901234567890")) == "0.1234567890123456789"
    assert field(ROUND, "1e999999999") == "1e+999999999"
    assert field(ROUND, "1e-999999999") == "0"
    assert field("{~PascalCaseIdentifier:Record.v~}", True) == "True"


def test_a_decimal_comma_takes_the_option():
    records, transform = run("id;v\n1;1,200\n", ITEM | {"Mappings": {"V": ROUND}})
    assert records[0]["V"] == ""
    assert all(part in transform.warnings[0].detail for part in ("Line 2", '"v"', "DecimalSeparator"))
    assert field(ROUND, "1.234,565", decimal_separator=",") == Decimal("1234.57")
    assert field("{~D:Record.v~}", Decimal("1.234"), decimal_separator=",") == Decimal("1.234")


def test_a_decimal_point_where_commas_were_announced_gives_a_warning():
    text = "id;v\n1;1.250\n2;1.25\n3;1,5\n"
    records, transform = run(text, ITEM | {"Mappings": {"V": ROUND}}, decimal_separator=",")
    assert [record["V"] for record in records] == ["1250", Decimal("1.25"), Decimal("1.5")]
    assert [(found.code, found.count) for found in transform.warnings] == [("decimal_point", 1)]
    assert transform.warnings[0].detail.startswith('Line 3: v is "1.25"')


@pytest.mark.parametrize(
    ("options", "record"),
    [
        ({"file_name": "in/my cats-2024.csv"}, {"GUIDMyCatsCsv": "GUID-MyCatsCsv-b"}),
        ({"file_name": "cats.tsv"}, {"GUIDCats": "GUID-Cats-b"}),
        ({"entity": "Pet"}, {"GUIDPet": "GUID-Pet-b"}),
        ({"file_name": "cats.csv", "entity": "Pet"}, {"GUIDPet": "GUID-CatsCsv-b"}),
    ],
)
def test_the_implicit_layer_is_named_after_the_input_and_keyed_by_its_first_column_in_key_order(options, record):
    assert run("id,2020\na,b\n", **options)[0] == [record | {"id": "a", "2020": "b"}]


def test_implicit_fields_come_from_the_header_or_else_the_first_row_with_a_warning():
    assert run("id,v\n1\n2,x\n")[0][1]["v"] == "x"
    assert codes(run([{"id": 1}, {"id": 2, "v": "x"}])[1]) == [("unmapped_field", 1)]


def test_the_user_layer_replaces_whole_keys():
    mapping = compile_mapping(ITEM, {"Entity": "Part", "GUIDName": None, "Mappings": {"W": "w"}})
    assert run([{"id": 1, "v": 2}], mapping)[0] == [{"GUIDPart": "I1", "W": "w"}]


def test_hooks_see_the_layers_before_and_the_whole_after_and_leave_the_mapping_alone():
    def before(configuration):
        assert "Mappings" not in configuration
        configuration["Entity"] += "X"

    def after(configuration):
        configuration["Mappings"]["Kind"] = configuration["GUIDName"]

    mapping = compile_mapping({"Entity": "Pet"}, before=before, after=after)
    for _ in range(2):
        assert run([{"id": 1}], mapping)[0] == [{"GUIDPetX": "GUID-Records-1", "id": "1", "Kind": "GUIDPetX"}]
    with pytest.raises(BadMapping, match="after hook failed: KeyError"):
        run([{"id": 1}], compile_mapping({}, after=lambda configuration: configuration["nothing"]))


@pytest.mark.parametrize(
    ("name", "identity"),
    [("Key", {"Key": "I1", "GUIDItem": "I1"}), ("GUIDOld", {"GUIDItem": "I1"}), ("_GUIDItem", {"_GUIDItem": "I1"})],
)
def test_a_record_has_an_identity_whatever_the_guid_name(name, identity):
    assert run([{"id": 1, "v": "x"}], ITEM | {"GUIDName": name})[0] == [identity | {"V": "x"}]


def test_solvers_set_columns_and_seed_fields_for_their_own_mapping_only():
    solvers = ["// A note", "kept = {IncomingRecord.my col}", "IncomingRecord.v = kept", 'NewRecordPrototype.K = "k"']
    records, _ = run([{"id": 1, "my col": "007"}], ITEM | {"Solvers": solvers}, ITEM)
    assert records == [{"K": "k", "GUIDItem": "I1", "V": "007"}, {"GUIDItem": "I1"}]


def test_gaps_in_a_nested_list_are_objects():
    mapping = ITEM | {"ManyfestAddresses": True, "Mappings": {"L[2]": "c", "L[0].A": "a"}}
    assert run([{"id": 1}], mapping)[0][0]["L"] == [{"A": "a"}, {}, "c"]


def test_a_starting_comprehension_survives_and_is_not_changed():
    start = {"Other": {"o": {}}, "Item": {"I1": {"V": "old", "Kept": 1}}}
    result = Transform([compile_mapping(ITEM)]).comprehension([Row(0, {"id": 1, "v": "new"})], start)
    assert result == {"Other": {"o": {}}, "Item": {"I1": {"V": "new", "Kept": 1, "GUIDItem": "I1"}}}
    assert start["Item"]["I1"]["V"] == "old"
    assert Transform([compile_mapping(ITEM)]).comprehension([]) == {"Item": {}}


@pytest.mark.parametrize(
    ("mapping", "named"),
    [
        ([], "JSON object"),
        ({"GUIDStrategy": {}}, "GUIDStrategy"),
        ({"Entity": ""}, "Entity"),
        ({"GUIDTemplate": 5}, "GUIDTemplate"),
        ({"Mappings": "a=b"}, "Mappings"),
        ({"Mappings": {"V": None}}, '"V"'),
        ({"Mappings": {"V": "{~Dollars:Record.v~}"}}, "Dollars"),
        ({"Mappings": {"V": "{~D:Fable.Math.addPrecise(Record.v,1)~}"}}, "addPrecise"),
        ({"Mappings": {"V": "{~D:Record.v.trim()~}"}}, "trim"),
        ({"Mappings": {"V": "{~D:Fable.settings~}"}}, "Fable.settings"),
        ({"Mappings": {"V": "{~D:Fable.Math.roundPrecise(Record.v,1e9)~}"}}, "places"),
        ({"Solvers": ["x = LINEST(IncomingRecord.a)"]}, "LINEST"),
        ({"Solvers": ["x = y"]}, '"y"'),
        ({"ManyfestAddresses": True, "Mappings": {"L[99999999]": ""}}, "99999999"),
        ({"ManyfestAddresses": True, "Mappings": {"A": "", "A.B": ""}}, "A.B"),
    ],
)
def test_what_is_unsupported_is_refused_by_name_at_once(mapping, named):
    with pytest.raises(BadMapping, match=named):
        compile_mapping(mapping)
