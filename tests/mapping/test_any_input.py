"""Whatever comes in, the answer can be written as JSON, or is one of the package's two refusals."""

import io
from contextlib import suppress
from decimal import Decimal
from functools import reduce

from hypothesis import given, settings
from hypothesis import strategies as st

from app import mapping
from app.mapping import BadMapping, Row, Source, Transform, UnreadableInput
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


@thorough
@given(mappings, rows, st.sampled_from(".,"))
def test_any_mapping_over_any_rows(configuration, given_rows, separator):
    with suppress(BadMapping):
        transform = Transform([mapping.compile_mapping(configuration)], decimal_separator=separator)
        encode(transform.comprehension(Row(*row) for row in enumerate(given_rows)))
        encode([transform.warnings, transform.bad_rows])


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
        encode(mapping.check_rows(mapping.read_rows(source, ["a"]), "file"))
        encode(Transform([]).comprehension(mapping.read_rows(source)))


@thorough
@given(values | st.dictionaries(names, rows | st.dictionaries(names, values)))
def test_any_document_as_a_comprehension(document):
    mapping.is_comprehension(document)
    for operation in (
        lambda: [(offer.entity, offer.place, offer.problem) for offer in mapping.comprehension_offers(document)],
        lambda: mapping.merge_comprehensions(document, document),
        lambda: mapping.to_array(document),
        lambda: list(mapping.to_csv(document)),
        lambda: mapping.write_comprehension(document),
        lambda: mapping.check_rows([Row(0, document)], "file"),
    ):
        with suppress(UnreadableInput):
            encode(operation())
