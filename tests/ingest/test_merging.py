from msgspec.structs import replace

from app.ingest.buffering.merging import merge
from app.records.codes import Code
from app.records.fields import Fields
from app.records.incoming import MergedRecord, Origin, ValidatedRecord
from app.records.jsonio import decode, encode
from app.records.options import AdapterOptions
from app.records.problems import Problem

DELETE = {"Deleted": True}


def post(record):
    return ValidatedRecord.of("k", encode(record), is_delete=record == DELETE)


def merged(*records, buffered=None, most_bytes=1000, deletes_replace=True):
    fields, posts = Fields("Order", AdapterOptions()), list(map(post, records))
    result, left_out = merge(fields, buffered, posts, most_bytes, deletes_replace=deletes_replace)
    return decode(result.record.text), result, [decode(post.text) for post in left_out]


def test_newer_fields_win_and_older_ones_stay():
    record, result, _ = merged({"Status": "new", "Total": 1}, {"status": "paid"})
    assert (record, result.inherited) == ({"Total": 1, "status": "paid"}, 1)


def test_a_link_replaces_any_other_spelling_of_its_column():
    assert merged({"IDCustomer": 7}, {"GUIDCustomer": "a"}, {"_GUIDCustomer": "guid"})[0] == {"_GUIDCustomer": "guid"}


def test_a_delete_cuts_off_what_came_before_it():
    assert merged({"Total": 1}, DELETE)[0] == DELETE
    assert merged({"Total": 1}, DELETE, {"Status": "again"})[0] == {"Status": "again"}


def test_a_delete_that_will_not_be_performed_displaces_nothing():
    assert merged({"Total": 1}, DELETE, deletes_replace=False)[0] == {"Total": 1}


def held(record, code, field=None, **origin):
    return MergedRecord(replace(post(record), origin=Origin(warnings=(Problem(code, "", field),), **origin)))


def doubts(buffered, record, **origin):
    later = replace(post(record), origin=Origin(**origin))
    result, _ = merge(Fields("Order", AdapterOptions()), buffered, [later], 1000, deletes_replace=True)
    return [doubt.code for doubt in (result.record.origin or Origin()).doubts]


def test_a_stated_delete_stays_held_when_repeated_and_an_inferred_one_is_judged_anew():
    assert doubts(held(DELETE, Code.DELETES_HELD), DELETE) == ["deletes_held"]
    assert doubts(held(DELETE, Code.DELETES_HELD), {"Total": 1}) == []
    assert doubts(held(DELETE, Code.DELETES_HELD, inferred=True), DELETE, inferred=True) == []


def test_a_fields_doubt_goes_with_its_value_and_with_nothing_else():
    buffered = held({"GUIDOrder": 1, "Status": "", "Total": 1}, Code.MASS_CLEAR, "Status")
    assert doubts(buffered, {"GUIDOrder": 1, "Total": 2}) == ["mass_clear"]
    assert doubts(buffered, {"GUIDOrder": 1, "status": "paid"}) == []


def test_a_rows_doubt_goes_with_all_of_its_values_or_with_a_later_row_of_the_same_table():
    buffered = held({"GUIDOrder": 1, "Status": "a", "Total": 1, "Column 4": "x"}, Code.GUID_COLLAPSE, "GUIDOrder")
    assert doubts(buffered, {"GUIDOrder": 1, "Status": "b", "Total": 2}) == ["guid_collapse"]
    assert doubts(buffered, {"GUIDOrder": 1, "PlacedAt": "2024-03-01"}, table="") == ["guid_collapse"]
    assert doubts(buffered, {"GUIDOrder": 1, "Status": "b", "Total": 2}, table="") == []


def test_a_post_that_would_make_the_record_too_large_is_left_out_alone():
    size = len(encode({"A": "x" * 20, "C": 1}))
    record, _, left_out = merged({"A": "x" * 20}, {"B": "y" * 20}, {"C": 1}, most_bytes=size)
    assert (record, left_out) == ({"A": "x" * 20, "C": 1}, [{"B": "y" * 20}])
