"""Whatever comes in, the answer can be written as JSON or is a refusal, and what is good beside it still arrives."""

import io
import json
from contextlib import suppress
from decimal import Decimal
from functools import reduce

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.files.errors import UnreadableInput
from app.files.reading import read_rows
from app.files.sources import Row, Source
from app.mapping.cascade import compile_mapping
from app.mapping.csv_export import to_csv
from app.mapping.errors import BadMapping
from app.mapping.original.comprehensions import (
    is_comprehension,
    merge_comprehensions,
    read_comprehension,
    to_array,
    write_comprehension,
)
from app.mapping.original.statistics import check_rows
from app.mapping.transform import Transform
from app.records.jsonio import encode

thorough = settings(max_examples=300, deadline=None, database=None)


def joined(*parts):
    return st.lists(st.sampled_from(parts), max_size=8).map("".join)


DEEP = reduce(lambda inner, _: [inner], range(5000), [])
ODDITIES = [DEEP, 10**5000, Decimal("1e999999999"), Decimal("-1e-999999999999999999"), Decimal("0e999999999")]
names = joined("a", "A", "b", "0", ".", "[0]", "[99999999]", "(", ":", "\0", "\ud800", "GUID", " ")
texts = joined("1", ",", ".", "e", "9" * 15, "-", "'", '"', "(", "x", "\0", "\ud800", " ")
oddities = st.integers(0, len(ODDITIES) - 1).map(lambda index: ODDITIES[index])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | texts | oddities,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=6,
)
rows = st.lists(st.fixed_dictionaries({"a": values, "b": values}) | values, max_size=3)
templates = joined(
    *("{~D:Record.a~}", "{~D:Record.a[0].b:x~}", "{~PascalCaseIdentifier:Record.a~}", "{~D:Record._GUIDUniqueness~}"),
    *("{~D:Fable.Math.roundPrecise(Record.a,Record.b)~}", "{~D:Fable.Math.roundPrecise(a,2)~}", "{~D:", "~}", "[", ":"),
)
solvers = st.builds(
    "{} = {}".format,
    st.sampled_from(["NewRecordsGUIDUniqueness", "IncomingRecord.a", "NewRecordPrototype.a"]),
    st.sampled_from(['STRINGGETSEGMENTS(IncomingRecord.a,",")', "STRINGGETSEGMENTS(1e999)", "IncomingRecord.b", "5"]),
)
KEYS = {
    "GUIDTemplate": templates,
    "GUIDName": names,
    "Mappings": st.dictionaries(names, templates, max_size=2),
    "Solvers": st.lists(solvers, max_size=3),
    "MultipleGUIDUniqueness": st.booleans(),
    "ManyfestAddresses": st.booleans(),
}
mappings = st.fixed_dictionaries({}, optional=KEYS) | st.dictionaries(st.sampled_from(["Entity", *KEYS]), values)


@pytest.mark.slow
@thorough
@given(mappings, rows, st.sampled_from(".,"))
def test_any_mapping_over_any_rows(configuration, given_rows, separator):
    numbered = [Row(*row) for row in enumerate([*given_rows, {"a": "good", "b": "row"}])]
    with suppress(BadMapping):
        transform = Transform([compile_mapping(configuration)], decimal_separator=separator)
        encode(transform.comprehension(numbered))
        encode([transform.warnings, transform.bad_rows])
        not_objects = {row.position for row in numbered if not isinstance(row.value, dict)}
        assert not_objects <= {bad.position for bad in transform.bad_rows}

    plain = {"Entity": "Pet", "GUIDTemplate": "{~D:Record.a~}", "Mappings": {"Name": "{~D:Record.b~}"}}
    records = list(Transform([compile_mapping(plain)], decimal_separator=separator).records(numbered))
    assert [record.position for record in records] == list(range(len(numbered)))
    assert records[-1].record == {"GUIDPet": "good", "Name": "row"}


@thorough
@given(
    st.binary()
    | st.lists(joined("a", ",", ";", '"', "\r", "\0", " ", "{", "}", "[", "]")).map("\n".join).map(str.encode),
    st.sampled_from(["json", "ndjson", "csv", "tsv", "xlsx"]),
    st.sampled_from(["utf-8", "utf-8", "utf-16", "utf-7", "latin-1"]),
    st.sampled_from([None, None, 0, 2, 10**30]),
    st.sampled_from([None, None, " ", "a", "\ud800"]),
)
def test_any_bytes_as_a_file(content, format, charset, header_row, delimiter):
    source = Source(io.BytesIO(content), format, charset=charset, header_row=header_row, delimiter=delimiter)
    with suppress(UnreadableInput):
        encode(check_rows(read_rows(source, ["a"]), "file"))
        encode(Transform([]).comprehension(read_rows(source)))

    # The same bytes as one value of a well-formed file arrive exactly.
    cell = f"<{content.decode('latin-1').replace(chr(0), '')}>"
    as_csv = 'a,b\n1,"{}"\n'.format(cell.replace('"', '""')).encode()
    for kind, written in (("csv", as_csv), ("ndjson", encode({"a": "1", "b": cell}))):
        assert [row.value for row in read_rows(Source(io.BytesIO(written), kind))] == [{"a": "1", "b": cell}]


def as_json(value):
    """This also writes the oddities, which no library would."""
    if value is DEEP:
        return "[" * 5000 + "]" * 5000
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(name)}:{as_json(member)}" for name, member in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(as_json, value))}]"
    return str(Decimal(value)) if type(value) in (int, Decimal) else json.dumps(value)


def comprehension_records(document):
    return read_comprehension(Source(io.BytesIO(as_json(document).encode()), "json"))


@pytest.mark.slow
@thorough
@given(values | st.dictionaries(names, rows | st.dictionaries(names, values)))
def test_any_document_as_a_comprehension(document):
    is_comprehension(document)
    for operation in (
        lambda: [(record.entity, record.place, record.problem) for record in comprehension_records(document)],
        lambda: merge_comprehensions(document, document),
        lambda: to_array(document),
        lambda: list(to_csv(document)),
        lambda: write_comprehension(document),
        lambda: check_rows([Row(0, document)], "file"),
    ):
        with suppress(UnreadableInput):
            encode(operation())

    good = {"GUIDPet": "good", "Name": "Rex"}
    try:
        first, second = comprehension_records({"Pet": [document, good]})
    except UnreadableInput:  # Only what no JSON reader takes may spoil the whole file.
        assert any(as_json(oddity) in as_json(document) for oddity in ODDITIES)
    else:
        assert (first.position, second.position, second.record, second.problem) == (0, 1, good, None)
        assert first.problem or isinstance(document, dict)
    checked = check_rows([Row(0, document), Row(1, good)], "file")
    assert (checked["RowCount"] + checked["BadRowCount"], checked["LastRow"]) == (2, good)
