import datetime as dt
import io
import tracemalloc
import zipfile
from decimal import Decimal

import openpyxl
import pytest

from app.files.errors import InputTooLarge, UnreadableInput
from app.files.json_files import read_document
from app.files.reading import read_rows
from app.files.sources import Source, format_of

PEOPLE = [{"id": "007", "name": "Zoë"}, {"id": "8", "name": "Lee, Bo"}]
CLEAN = 'id,name\n007,Zoë\n8,"Lee, Bo"\n'


def rows(content, format="csv", expected=(), **options):
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    return list(read_rows(Source(stream, format, **options), expected))


def values(*arguments, **options):
    return [row.problem.code if row.problem else row.value for row in rows(*arguments, **options)]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, lines in sheets.items():
        sheet = book.create_sheet(name)
        for line in lines:
            sheet.append(line)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def edited(content, old, new):
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(stream := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return stream.getvalue()


@pytest.mark.parametrize(
    ("media_type", "name", "expected"),
    [
        ("application/vnd.ms-excel", "A.CSV", "csv"),
        ("application/json", "a.jsonl", "ndjson"),
        ("Text/CSV; charset=utf-8", "upload", "csv"),
        ("application/vnd.api+json", None, "json"),
        ("application/octet-stream", "a.bin", None),
        (None, None, None),
    ],
)
def test_the_extension_tells_the_format_before_the_media_type(media_type, name, expected):
    assert format_of(media_type, name) == expected


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "id;name\n007;Zoë\n8;Lee, Bo",
        "sep=;\nid;name\n007;Zoë\n8;Lee, Bo",
        "id\tname\n007\tZoë\n8\tLee, Bo",
        'id, name\n007, Zoë\n8, "Lee, Bo"\n',
        ' id , name ,,\n\n007,Zoë,,\n,,,\n8,"Lee, Bo",,\n\n',
        ',id,name\n,007,Zoë\n,8,"Lee, Bo"\n',
        "People,\nAs of March,\n,\n" + CLEAN,
        "People, 2024\n\nid;name\n007;Zoë\n8;Lee, Bo",
    ],
)
def test_a_table_as_people_save_it_gives_the_rows_of_a_clean_one(text):
    assert values(text) == PEOPLE


def test_decimal_commas_do_not_pass_for_the_delimiter():
    assert values("a;b\n1,5;2,5\n3,5;4,5\n") == [{"a": "1,5", "b": "2,5"}, {"a": "3,5", "b": "4,5"}]


def test_expected_columns_or_the_option_find_a_header_below_a_wide_title():
    text = "Report,2024\nID,name,town\n1,Al,Oban\n"
    assert values(text, expected=[" id"]) == values(text, header_row=2) == [{"ID": "1", "name": "Al", "town": "Oban"}]


def test_records_of_one_column_are_not_taken_for_a_title():
    assert values("name\nAl\nLee, Bo\nFox, Cy\n", expected=["name"], delimiter=",")[0] == {"name": "Al"}
    assert len(values("name\n" + "Al\n" * 20 + "Lee, Bo\nFox, Cy\n")) == 22


def test_quotes_and_line_breaks_in_cells_are_kept_and_rows_know_their_line():
    found = rows('a,b\n"say ""hi""","x\r\ny"\n5" nail, z\n3\n')
    assert [row.value for row in found] == [{"a": 'say "hi"', "b": "x\r\ny"}, {"a": '5" nail', "b": " z"}, {"a": "3"}]
    assert [(row.position, str(row.place)) for row in found] == [(0, "line 2"), (1, "line 4"), (2, "line 5")]


def test_a_row_that_does_not_fit_is_a_problem_and_the_rest_are_read():
    found = values('a,b\n1,2,3\n"x"y,2\na,b\n4,5\n')
    assert found == ["surplus_cells", "bad_quoting", "repeated_header", {"a": "4", "b": "5"}]


def test_values_under_a_blank_header_are_named_by_position():
    assert values(",a\n0,x\n") == [{"Column 1": "0", "a": "x"}]


def test_a_cell_may_hold_four_megabytes():
    assert len(values(f"a,b\n1,{'x' * 2**22}\n")[0]["b"]) == 2**22


def test_the_charset_is_the_one_given():
    assert values(CLEAN.encode("cp1252"), charset="windows-1252") == PEOPLE
    assert values(CLEAN.encode("utf-16"), charset="utf-16") == PEOPLE


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,b,a\n1,2,3\n", {}, 'line 1 has the column "a" 2 times'),
        ('a,b\n1,2\n3,"open\n5,6\n', {}, "quote in line 3"),
        ('a,b\n1,"open\n3,4\n5,"six"\n', {}, "quote in line 2"),
        (CLEAN.encode("cp1252"), {}, "line 2.*charset"),
        ("a,b\n1,2\n".encode("utf-16-le"), {}, "charset"),
        (CLEAN, {"delimiter": "ab"}, "delimiter"),
        (CLEAN, {"header_row": 9}, "header_row"),
        (CLEAN, {"header_row": -1}, "header_row"),
        *[(CLEAN, {"charset": name}, "charset") for name in ("no", "hex", "rot13", "idna", "utf-16", "\0", "\ud800")],
    ],
)
def test_an_unusable_table_is_refused_with_its_cause(content, options, message):
    with pytest.raises(UnreadableInput, match=message):
        rows(content, **options)


def test_a_table_is_streamed_and_its_stream_stays_open():
    stream = io.BytesIO(b"a,b\n" + b"1,2\n" * 500_000)
    reading = read_rows(Source(stream, "csv"))
    next(reading)
    reading.close()
    assert stream.tell() < 100_000


def test_json_keeps_every_digit():
    found = values('\ufeff [ {"a": 0.10, "b": 12345678901234567890123} ,\n null ] ', "json")
    assert found == [{"a": Decimal("0.10"), "b": 12345678901234567890123}, None]
    assert values('{"a": 1}', "json") == [{"a": 1}]
    assert values("[ ]", "json") == []


def test_a_lone_surrogate_stays_in_its_own_record():
    assert values(r'[{"a": "\ud800"}, {"a": "b"}]', "json") == [{"a": "\ud800"}, {"a": "b"}]


def test_an_array_is_never_held_as_objects():
    content = b"[" + b'{"a":1},' * 50_000 + b"{}]"
    tracemalloc.start()
    count = sum(1 for _ in read_rows(Source(io.BytesIO(content), "json")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 50_001
    assert peak < 4 * len(content)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("[{},\n]", "line 2.*comma"),
        ("[{} {}]", "line 1"),
        ("[{}", "line 1"),
        ("{}\n{}", "line 2.*NDJSON"),
        ("[] x", "More follows"),
        ('{"a": NaN}', "NaN"),
        pytest.param("[" * 100_000, "nests", id="deep"),
        pytest.param(f'{{"a": {"9" * 5000}}}', "number", id="long"),
        ('{"a": 1e99999999999999999999}', "number"),
    ],
)
def test_broken_json_is_refused_with_its_cause(text, message):
    with pytest.raises(UnreadableInput, match=message):
        rows(text, "json")
    with pytest.raises(UnreadableInput, match=message):
        read_document(Source(io.BytesIO(text.encode()), "json"))


def test_a_bad_ndjson_line_fails_alone():
    text = '{"a": "x\u2028y"}\r\n\n{"a":\n{} {}\n{"a": Infinity}\n{"a": 2}'
    assert values(text, "ndjson") == [{"a": "x\u2028y"}, *["invalid_json"] * 3, {"a": 2}]
    assert str(rows(text, "ndjson")[1].place) == "line 3"


def test_workbook_cells_keep_their_kind():
    cells = ["007", 12, 0.1 + 0.2, True, dt.date(2024, 3, 1), dt.datetime.fromisoformat("2024-03-01T09:30"), "#N/A"]
    (row,) = rows(workbook(Data=[["Title"], [], list("abcdefg"), cells]), "xlsx")
    assert list(row.value.values()) == ["007", 12, Decimal("0.3"), True, "2024-03-01", "2024-03-01T09:30:00", "#N/A"]
    assert str(row.place) == "row 4"


def test_a_formula_without_a_result_is_not_read_as_empty():
    found = values(workbook(Data=[["a", "b"], [1, "=A2*2"], [2, 4]]), "xlsx")
    assert found == ["formula_without_result", {"a": 2, "b": 4}]


def test_the_sheet_is_the_only_table_or_the_expected_one_or_the_one_named():
    notes, first, second = [["Read me"]], [["a", "b"], [1, 2]], [["c", "d"], [3, 4]]
    assert values(workbook(Notes=notes, Empty=[], First=first), "xlsx") == [{"a": 1, "b": 2}]
    both = workbook(First=first, Second=second)
    assert values(both, "xlsx", ["C"]) == values(both, "xlsx", sheet="second") == [{"c": 3, "d": 4}]
    for sheet in (None, "Third"):
        with pytest.raises(UnreadableInput, match='sheet to "First" or "Second"'):
            rows(both, "xlsx", sheet=sheet)


def test_a_workbook_is_bounded_by_what_it_unpacks_to():
    small = workbook(Data=[["a", "b"], [1, 2]])
    with pytest.raises(InputTooLarge):
        rows(small, "xlsx", max_bytes=1000)
    with pytest.raises(InputTooLarge, match="stray cells"):
        rows(edited(small, b'r="B2"', b'r="XFD2000"'), "xlsx")
    with pytest.raises(InputTooLarge):
        rows(workbook(Data=[["x" * 30_000]] * 100), "xlsx", max_bytes=1_000_000)


def test_a_damaged_workbook_is_refused():
    whole = workbook(Data=[["a", "b"], [1, 2]])
    for content in (b"", b"a,b", whole[:-50], edited(whole, b"</row>", b"<row>")):
        with pytest.raises(UnreadableInput, match="not an xlsx workbook"):
            rows(content, "xlsx")


@pytest.mark.slow
@pytest.mark.parametrize("title", ["", "An export\n\n"])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(("columns", "limit"), [(16_385, "the limit is 16,384"), (2_200_000, "2,097,152 delimiters")])
def test_a_table_that_is_too_wide_is_refused_for_that(title, delimiter, columns, limit):
    header, row = delimiter.join(["id", *map("{:x}".format, range(columns - 1))]), delimiter.join("1" * columns)
    with pytest.raises(InputTooLarge, match=limit):
        list(read_rows(Source(io.BytesIO(f"{title}{header}\n{row}\n".encode()), "csv"), ["id"]))
