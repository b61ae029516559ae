import pytest

from app.delivery.locate.finder import Location
from app.delivery.locate.guid_choice import new_guid, row_of
from app.delivery.locate.owners import Owners
from app.meadow.reads import GuidLookup, MeadowRow
from app.records.identity.guids import GuidRule
from app.records.options import AdapterOptions
from app.records.problems import BadRecord
from app.store.keys.guid_map import Entry
from app.store.keys.holders import Holder

RULE = GuidRule.of("Book", AdapterOptions(), 128)
PLAIN, HASHED = RULE.choices("a")
OURS, THEIRS = 1, 2


def owners(*holders, rounded=()):
    found = Owners(OURS, {}, set(rounded))
    for holder in holders:
        found.add(holder)
    return found


def located(in_meadow=None, key="a", entry=None, alias_rows=()):
    return Location(key, entry, None, dict.fromkeys(RULE.adoptable(key)) | (in_meadow or {}), 0, alias_rows)


def test_a_new_key_gets_its_readable_guid():
    assert new_guid(RULE, located(), owners()) == PLAIN


def test_a_key_whose_row_is_lost_keeps_the_guid_that_it_had():
    assert new_guid(RULE, located(entry=Entry("a", HASHED)), owners(Holder(OURS, "a", HASHED))) == HASHED


def test_a_look_alike_in_the_map_or_in_meadow_leads_to_the_hashed_guid():
    assert new_guid(RULE, located(), owners(Holder(OURS, "A", PLAIN.upper()))) == HASHED
    assert new_guid(RULE, located({PLAIN: GuidLookup()}), owners()) == HASHED


def test_a_key_with_no_free_guid_fails():
    with pytest.raises(BadRecord) as refused:
        new_guid(RULE, located({PLAIN: GuidLookup(), HASHED: GuidLookup()}), owners())
    assert refused.value.problem.code == "guid_conflict"


def test_a_row_with_the_keys_guid_is_adopted_live_before_deleted():
    deleted, live = MeadowRow(1, PLAIN, deleted=True), MeadowRow(2, PLAIN, deleted=False)
    assert row_of(located({PLAIN: GuidLookup([deleted, live])}), owners()) == live


def test_another_keys_row_is_reached_only_by_its_guid():
    row, taken = MeadowRow(1, PLAIN, deleted=False), owners(Holder(THEIRS, "a", PLAIN))
    assert row_of(located({PLAIN: GuidLookup([row])}), taken) is None
    assert row_of(located({PLAIN: GuidLookup([row])}, key=f"_GUID:{PLAIN}"), taken) == row


def test_a_row_under_a_rounded_key_is_adopted_unless_an_exact_key_has_it():
    row, holder = MeadowRow(1, "rounded-guid", deleted=False), Holder(OURS, "100", "rounded-guid")
    assert row_of(located(alias_rows=[row]), owners(holder, rounded=[holder])) == row
    assert row_of(located(alias_rows=[row]), owners(holder)) is None
