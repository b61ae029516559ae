"""A validator remembers the shapes of records, which must not change what it makes of the next."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.records.limits import Limits
from app.records.options import AdapterOptions
from app.records.problems import BadRecord
from app.records.validation import RecordValidator

LIMITS = Limits(key_length=40, nesting=2)
OPTIONS = [{}, {"KeyFields": ["Name"]}, {"VersionField": "Name"}, {"OnBlank": "keep"}]
SPECIAL = ["guidbook", "_GUIDBook", "Deleted", "$sourceVersion", "$children", "$rounded:GUIDBook", "GUIDAuthor", "Name"]
VALUES = st.sampled_from(["a", "", " ", "_GUID:x", "k" * 41, 1, True, None, [1], {"a": [1]}, "[{"])
PLAIN = st.fixed_dictionaries({"GUIDBook": st.integers() | st.text("ab", min_size=1), "Name": st.just("n")})
ODD = st.builds(dict.__or__, PLAIN, st.dictionaries(st.sampled_from(["GUIDBook", *SPECIAL]), VALUES, max_size=1))


def outcome(validator, record, position):
    try:
        return validator.validate(record, position)
    except BadRecord as bad:
        return bad.problem


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@given(st.lists(PLAIN | ODD, max_size=3) | st.lists(PLAIN | VALUES, max_size=2))
def test_a_record_is_checked_in_an_array_as_it_is_alone(options, records):
    shared, *own = (
        RecordValidator("Book", AdapterOptions.model_validate(options), LIMITS) for _ in range(len(records) + 1)
    )

    found = [outcome(shared, record, position) for position, record in enumerate(records)]

    assert found == [outcome(own[position], record, position) for position, record in enumerate(records)]
    assert shared.parents == {parent for validator in own for parent in validator.parents}


def test_records_with_just_a_key_and_values_are_kept_as_they_are():
    records = [{"GUIDBook": 1, "Tags": ["a"]}, {"GUIDAuthor": 7, "GUIDBook": "b"}]
    validator = RecordValidator("Book", AdapterOptions(), LIMITS)

    found = [validator.validate(record, position) for position, record in enumerate(records)]

    assert [(record.key, record.position, json.loads(record.text)) for record in found] == [
        ("1", 0, records[0]),
        ("b", 1, records[1]),
    ]
