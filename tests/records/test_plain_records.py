"""Checking a short array all at once must give what checking each record gives."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.records.limits import Limits
from app.records.options import AdapterOptions
from app.records.validation import RecordValidator

LIMITS = Limits(key_length=40, nesting=2)
OPTIONS = [{}, {"KeyFields": ["Name"]}, {"VersionField": "Name"}, {"OnBlank": "keep"}]
SPECIAL = ["guidbook", "_GUIDBook", "Deleted", "$sourceVersion", "$children", "$rounded:GUIDBook", "GUIDAuthor", "Name"]
VALUES = st.sampled_from(["a", "", " ", "_GUID:x", "k" * 41, 1, True, None, [1], {"a": [1]}, "[{"])
PLAIN = st.fixed_dictionaries({"GUIDBook": st.integers() | st.text("ab", min_size=1), "Name": st.just("n")})
ODD = st.builds(dict.__or__, PLAIN, st.dictionaries(st.sampled_from(["GUIDBook", *SPECIAL]), VALUES, max_size=1))


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@given(st.lists(PLAIN | ODD, max_size=3) | st.lists(PLAIN | VALUES, max_size=2))
def test_all_at_once_is_the_same_as_one_by_one_or_is_declined(options, records):
    at_once, alone = (RecordValidator("Book", AdapterOptions.model_validate(options), LIMITS) for _ in range(2))

    found = at_once.validate_plain(records)

    if found is not None:
        assert found == [alone.validate(record, position) for position, record in enumerate(records)]
        assert at_once.parents == alone.parents


def test_records_with_just_a_key_and_values_are_not_declined():
    records = [{"GUIDBook": 1, "Tags": ["a"]}, {"GUIDAuthor": 7, "GUIDBook": "b"}]

    found = RecordValidator("Book", AdapterOptions(), LIMITS).validate_plain(records)

    assert [(one.key, one.position, json.loads(one.text)) for one in found] == [
        ("1", 0, records[0]),
        ("b", 1, records[1]),
    ]
