import gzip
import io

import pytest

from app.files.errors import UnreadableInput
from app.files.reading import read_rows
from app.files.sources import RowLimit, Source
from app.mapping.cascade import compile_mapping
from app.mapping.transform import Transform
from tests.ingest.files.posting import columns, load, upload

ONE_ORDER = "<orders><order no='1'><total>5</total><line><sku>a</sku></line><line><sku>b</sku></line></order></orders>"


def rows(content, kind="xml", expected=(), **options):
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    return [
        row.problem.code if row.problem else row.value for row in read_rows(Source(stream, kind, **options), expected)
    ]


def test_the_repeated_element_is_the_row():
    document = """<?xml version="1.0" encoding="ISO-8859-1"?><!DOCTYPE feed SYSTEM "feed.dtd">
    <feed xmlns="urn:a" xmlns:i="http://www.w3.org/2001/XMLSchema-instance"><made by="me"/>
      <book id="007"><title>Café &amp; <![CDATA[<b>]]></title><price unit="&#8364;">5</price><isbn i:nil="true"/></book>
      <book id="8"><title>
          Two
      </title><tag>a</tag><tag>b</tag><isbn/></book>
    </feed>"""
    assert rows(document.encode("latin-1")) == [
        {"id": "007", "title": "Café & <b>", "price": {"unit": "€", "text": "5"}, "isbn": None},
        {"id": "8", "title": "Two", "tag": ["a", "b"], "isbn": ""},
    ]


def test_one_row_is_not_mistaken_for_its_lines():
    assert rows(ONE_ORDER, expected=["no", "total"])[0]["no"] == "1"
    assert rows(ONE_ORDER, row_path="order/line") == [{"sku": "a"}, {"sku": "b"}]
    assert rows("<all><one><id>1</id></one></all>") == [{"id": "1"}]
    assert rows("<all></all>") == rows("<all></all>", row_path="one") == []
    with pytest.raises(UnreadableInput, match='row_path to "orders/order/line" or "orders/order"'):
        rows(ONE_ORDER)


def test_rows_are_found_under_every_parent_and_none_is_dropped():
    grouped = "<all><eu><c id='1' mail='x'/></eu><us><c id='2'/></us></all>"
    assert [row["id"] for row in rows(grouped, expected=["id", "mail"])] == ["1", "2"]
    with pytest.raises(UnreadableInput, match="several kinds"):
        rows("<all><c id='1' mail='x'/><us><c id='2'/></us></all>", expected=["id", "mail"])
    with pytest.raises(UnreadableInput, match="within another"):
        rows("<all><c id='1'><c id='2'/></c></all>", row_path="c")


def test_one_child_is_a_list_of_one_where_the_mapping_reads_a_list():
    fields = {"First": "{~D:Record.line[0].sku~}", "Count": {"Formula": "COUNT(Record.part)"}}
    mapping = {"Entity": "Line", "Each": "Record.line", "GUIDTemplate": "{~D:Item.sku~}", "Mappings": fields}
    source = Source(
        io.BytesIO(b"<all><order><line><sku>a</sku></line><part a='1' b='2'/></order></all>"), "xml", row_path="order"
    )
    (made,) = Transform([compile_mapping(mapping)]).records(read_rows(source))
    assert made.record == {"GUIDLine": "a", "First": "a", "Count": 1}


@pytest.mark.parametrize(
    ("document", "said"),
    [
        ('<!DOCTYPE a [<!ENTITY x SYSTEM "secret.txt">]><a><r><v>&x;</v></r></a>', 'entity "x"'),
        ('<!DOCTYPE a [<!ENTITY x "xx"><!ENTITY y "&x;&x;">]><a><r><v>&y;</v></r></a>', 'entity "x"'),
        ('<!DOCTYPE a SYSTEM "a.dtd"><a><r><v>Caf&eacute;</v></r></a>', 'entity "eacute"'),
        ('<!DOCTYPE a SYSTEM "a.dtd"><a><r w=">" v="Caf&eacute;"/></a>', 'entity "eacute"'),
        ("<a><r><v>1</v></r>\n<r><v>2", "line 2"),
        ("<a><other v='1'/></a>", 'row_path to "a/other"'),
        ("<r>" * 200, "100 deep"),
        (f"<a><r>{'<v/>' * 100_000}</r></a>", "characters"),
        (f"<a><r v='{'x' * 2_000_000}'/></a>", "characters"),
    ],
    ids=range(9),
)
def test_xml_that_cannot_be_read_whole_is_refused(document, said):
    with pytest.raises(UnreadableInput, match=said):
        rows(document, row_path="r", row_limit=RowLimit(1000))


def test_fixed_width_with_a_header_or_with_names():
    expected = [{"id": "007", "name": "Zoë", "n": "5"}, {"id": "8", "name": "Bo", "n": ""}]
    body = "007 Zoë     5\r\n8   Bo\r\n"
    assert rows(f"\ufeffid  name    n\r\n{body}\r\n(2 rows)\r\n\x1a", "fixed", widths="4,6,3") == expected
    assert rows(body, "fixed", widths="id:4, name:6, n:3") == expected
    with pytest.raises(UnreadableInput, match="widths"):
        rows(body, "fixed", widths="id:4,6")


@pytest.mark.parametrize("line", ["2   Bo      50", "2\tBo      5", "2   Zoë    5", "2   Bo    1"])
def test_a_line_whose_columns_have_moved_is_a_bad_row(line):
    assert rows(f"0   Al      5\n1   Al    5  \n{line}\n", "fixed", widths="id:4,name:6,n:3")[2] == "wrong_width"


def test_the_formats_work_over_http_and_in_the_file_check(serve, meadow):
    bridge = serve(Limits={"BodyBytes": 10_000})
    document = gzip.compress(
        b"<all><p GUIDProduct='a'><Name>Mug</Name></p><p GUIDProduct='b'><Name>Cup</Name></p></all>"
    )

    load(bridge, "Product", "products.xml.gz", document)
    load(bridge, "Product", "products.txt", b"c Pot\n", widths="GUIDProduct:2,Name:9")

    assert columns(meadow, "Product", "Name") == [("Mug",), ("Cup",), ("Pot",)]
    assert bridge.http.post("/v1/check", files={"file": ("products.xml.gz", document)}).json()["RowCount"] == 2
    assert upload(bridge, "Product", "products.csv.gz", gzip.compress(b"a" * 20_000)).status_code == 413
