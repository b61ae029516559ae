import io
from decimal import Decimal

import pytest

from app.files.errors import UnreadableInput
from app.files.sources import Row, Source
from app.mapping.csv_export import csv_line, to_csv
from app.mapping.original.comprehensions import (
    is_comprehension,
    merge_comprehensions,
    read_comprehension,
    to_array,
    write_comprehension,
)
from app.mapping.original.statistics import check_rows
from app.records.jsonio import encode

PRIMARY = {"Pet": {"b": {"Name": "Rex", "Age": 1}}, "Vet": {"v": {}}}
SECONDARY = {"Pet": {"b": {"Age": 2}, "7": {"Name": "Tom"}}, "Toy": [{"GUIDToy": "t"}]}


def test_a_comprehension_is_told_from_records():
    assert all(map(is_comprehension, [PRIMARY, SECONDARY, {"Pet": {}}]))
    assert not any(map(is_comprehension, [{}, [PRIMARY], {"GUIDPet": "a", "Home": {}}, {"order": {"id": 1}}]))


def test_identity_comes_from_the_record_and_else_from_its_key():
    pets = {"a": {"GUIDPet": "own"}, "b": {"_GUIDPet": "stored"}, "c": {"PetKey": "c"}, "d": None}
    records = list(read_comprehension(Source(io.BytesIO(encode({"Pet": pets, "Toy": [{"Name": "Ball"}]})), "json")))
    assert [
        (read.position, str(read.place), read.problem.code if read.problem else read.record) for read in records
    ] == [
        (0, 'Pet["a"]', {"GUIDPet": "own"}),
        (1, 'Pet["b"]', {"_GUIDPet": "stored"}),
        (2, 'Pet["c"]', {"GUIDPet": "c", "PetKey": "c"}),
        (3, 'Pet["d"]', "not_an_object"),
        (4, "Toy[0]", {"Name": "Ball"}),
    ]


def test_a_merge_drops_nothing_unless_one_entity_is_named():
    pets = {"7": {"Name": "Tom"}, "b": {"Name": "Rex", "Age": 2}}
    assert merge_comprehensions(PRIMARY, SECONDARY) == {"Pet": pets, "Vet": {"v": {}}, "Toy": {"t": {"GUIDToy": "t"}}}
    assert merge_comprehensions(PRIMARY, SECONDARY, "Pet") == {"Pet": pets, "Vet": {"v": {}}}
    assert PRIMARY["Pet"]["b"]["Age"] == 1


def test_an_array_is_one_entitys_records_in_key_order():
    assert to_array(SECONDARY) == [{"Name": "Tom"}, {"Age": 2}]
    assert to_array(SECONDARY, "Toy") == [{"GUIDToy": "t"}]
    assert to_array(SECONDARY, "Unknown") == []


def test_a_comprehension_is_written_with_four_spaces_and_every_digit():
    written = write_comprehension({"P": {"é": {"N": Decimal("1.10")}, "1": {}}})
    assert (
        written.decode()
        == '{\n    "P": {\n        "1": {},\n        "é": {\n            "N": 1.10\n        }\n    }\n}'
    )


def test_csv_has_the_sorted_union_of_dotted_columns_and_loses_nothing():
    records = [{"b": {"c": 1, "d": {}}, "a,x": "l\rm"}, {"Z": [1, "2"], "b": {"c": None}}]
    assert list(to_csv(records)) == ['Z,"a,x",b.c,b.d\n', ',"l\rm",1,{}\n', '"[1,""2""]",,,\n']
    assert list(to_csv(PRIMARY, "Pet")) == ["Age,Name\n", "1,Rex\n"]


@pytest.mark.parametrize("document", [[], 5, [5], PRIMARY, [{"a.b": 1, "a": {"b": 2}}], [{"a": "\ud800"}]])
def test_what_cannot_be_csv_is_refused_before_the_first_line(document):
    with pytest.raises(UnreadableInput):
        to_csv(document)


def test_no_text_cell_can_become_a_formula():
    cells = ["=1+1", " @x", "+1", "-1+2", "\tx", "a;=1", "-1.5", -2, None, True]
    assert csv_line(cells) == "'=1+1,' @x,'+1,'-1+2,'\tx,a;'=1,-1.5,-2,,true\n"
    assert csv_line([""]) == '""\n'


def test_the_check_counts_each_column_and_the_bad_rows():
    rows = [{"a": "1.5", "b": ""}, None, {"a": "x"}, {"a": "\ud800"}]
    report = check_rows((Row(*row) for row in enumerate(rows)), "f.json")
    assert [bad["index"] for bad in report.pop("BadRows")] == [1, 3]
    assert report == {
        "DataSet": "f.json",
        "FirstRow": rows[0],
        "RowCount": 2,
        "LastRow": rows[2],
        "Headers": ["a", "b"],
        "ColumnCount": 2,
        "ColumnStatistics": {
            "a": {"Count": 2, "EmptyCount": 0, "NumericCount": 1, "FirstValue": "1.5", "LastValue": "x"},
            "b": {"Count": 1, "EmptyCount": 1, "NumericCount": 0, "FirstValue": "", "LastValue": ""},
        },
        "Records": None,
        "BadRowCount": 2,
    }
