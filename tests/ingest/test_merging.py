from app.ingest.merging import merge
from app.records.fields import Fields
from app.records.incoming import MergedRecord, ValidatedRecord
from app.records.jsonio import decode, encode
from app.records.options import AdapterOptions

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


def test_a_held_delete_stays_held_when_repeated_and_gives_way_to_a_record():
    held = MergedRecord(post(DELETE), held=True)
    assert merged(DELETE, buffered=held)[1].held
    assert not merged({"Total": 1}, buffered=held)[1].held


def test_a_post_that_would_make_the_record_too_large_is_left_out_alone():
    size = len(encode({"A": "x" * 20, "C": 1}))
    record, _, left_out = merged({"A": "x" * 20}, {"B": "y" * 20}, {"C": 1}, most_bytes=size)
    assert (record, left_out) == ({"A": "x" * 20, "C": 1}, [{"B": "y" * 20}])
