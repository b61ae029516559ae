import json
from decimal import Decimal

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from app.records.identity.collation import collation_key
from app.records.identity.guids import GuidRule, guid_prefix
from app.records.identity.keys import canonical_key, composite_key, reference_key
from app.records.options import AdapterOptions
from app.records.problems import BadRecord

keys = st.text(min_size=1).filter(lambda key: key.strip() and "\0" not in key)
parts = st.one_of(keys, st.integers())


@given(st.integers())
def test_an_integer_is_one_key_however_it_is_spelled(number):
    assert {
        canonical_key(value, "f") for value in (number, str(number), Decimal(f"{number}.00"), Decimal(f"{number}0e-1"))
    } == {str(number)}


@pytest.mark.parametrize("value", ["", " ", None, True, [1], {}, "a\0", Decimal("1e999999")])
def test_what_cannot_be_a_key_is_refused(value):
    with pytest.raises(BadRecord):
        canonical_key(value, "f")


@given(st.tuples(parts, parts), st.tuples(parts, parts))
def test_composite_keys_are_equal_only_for_equal_parts(first, second):
    key, other = (composite_key({"b": b, "a": {"id": a}}, ["b", "a.id"])[0] for a, b in (first, second))
    assert (key == other) == (list(map(str, first)) == list(map(str, second)))
    assert list(json.loads(key)) == ["a.id", "b"]
    assert reference_key(key, ["a.id", "b"], "f") == key


def test_a_composite_key_fills_in_its_parts_and_must_agree_with_them():
    assert (
        composite_key({"$compositeKey": {"a": "1", "b": "007"}}, ["a", "b"])[1].items() >= {"a": 1, "b": "007"}.items()
    )
    with pytest.raises(BadRecord, match="agree"):
        composite_key({"$compositeKey": '{"a": 1}', "a": 2}, ["a"])


@given(keys, keys, st.integers(32, 255), st.text("AB-", max_size=50))
def test_guids_fit_are_safe_and_differ_for_different_keys(key, other, size, prefix):
    assume(key != other)
    rule = GuidRule.of("Book", AdapterOptions(AdapterSetGUIDMarshalPrefix=prefix, EntityGUIDMarshalPrefix=""), size)
    for guid in rule.choices(key):
        assert 5 <= len(guid) <= size
        assert guid == guid.rstrip()
        assert "~" not in guid
        assert guid in rule.adoptable(key)
    assert collation_key(rule.hashed(key)) != collation_key(rule.hashed(other))


@pytest.mark.parametrize(
    ("options", "prefix"),
    [
        ({}, "INTG-DEF-E-BookAuthorJoin-"),
        ({"AdapterSetGUIDMarshalPrefix": False, "EntityGUIDMarshalPrefix": "J"}, "INTG-DEF-J-"),
        ({"AdapterSetGUIDMarshalPrefix": "", "EntityGUIDMarshalPrefix": ""}, ""),
        ({"OriginalGUIDs": True}, "INTG-DEF-BAJ-"),
    ],
)
def test_prefixes_fall_back_as_the_originals_do(options, prefix):
    assert guid_prefix("BookAuthorJoin", AdapterOptions(**options)) == prefix


def test_the_fold_equates_every_character_that_the_database_does(lab):
    weight = "WEIGHT_STRING(CONVERT(CHAR(seq USING utf32) USING utf8mb4) COLLATE utf8mb4_unicode_ci)"
    rows = lab.sql(f"SELECT seq, {weight} AS weight FROM seq_1_to_66000 WHERE seq NOT BETWEEN 55296 AND 57343")
    weights = {chr(row["seq"]): [row["weight"][at : at + 2] for at in range(0, len(row["weight"]), 2)] for row in rows}
    spelling = {units[0]: character for character, units in reversed(weights.items()) if len(units) == 1}
    twins = {
        character: "".join(map(spelling.get, units))
        for character, units in weights.items()
        if set(units) <= spelling.keys()
    }

    assert len(twins) > 5000
    assert [
        character for character, twin in twins.items() if collation_key(f"{character}x") != collation_key(f"{twin}x")
    ] == []
