"""Which row belongs to a key, and which GUID a new row gets, given what Meadow and the map hold."""

from itertools import chain

from app.delivery.locate.finder import Location
from app.delivery.locate.owners import Owners
from app.meadow.reads import MeadowRow
from app.records.codes import Code
from app.records.identity.guids import GuidRule
from app.records.identity.keys import addressed_guid
from app.records.problems import BadRecord, quoted


def row_of(location: Location, owners: Owners) -> MeadowRow | None:
    return location.row or _adopted(location, owners) or _adopted_from_alias(location, owners)


def new_guid(rule: GuidRule, location: Location, owners: Owners) -> str:
    """Choose the best GUID for a new row that Meadow could not mistake for another's."""
    key, address, guid = location.key, addressed_guid(location.key), None
    # A lost row returns under its GUID, so that the other systems which had it find it again.
    shared = location.entry.guid if location.entry and location.entry.is_matched else address
    for guid in chain([location.entry.guid] if location.entry else [], rule.choices(key)):
        if not location.by_guid.get(guid) and all(other.guid == shared for other in owners.other_than(key, guid)):
            return guid
    raise guid_conflict(guid) if guid else rule.no_choice(key)


def guid_conflict(guid: str) -> BadRecord:
    detail = f"Meadow would take the GUID {quoted(guid)} for that of another row, and overwrite it."
    return BadRecord(Code.GUID_CONFLICT, f"{detail} Retry, which picks a hashed GUID for a key, or correct the GUID.")


def _adopted(location: Location, owners: Owners) -> MeadowRow | None:
    """A key adopts a row that has one of its GUIDs, spelled exactly, unless another key has that row."""
    for guid, lookup in location.by_guid.items():
        if lookup and (row := lookup.best()):
            is_free = all(other.guid != guid for other in owners.other_than(location.key, guid))
            if is_free or addressed_guid(location.key):
                return row
    return None


def _adopted_from_alias(location: Location, owners: Owners) -> MeadowRow | None:
    """A key adopts a row under its rounded form, unless an exact key has that row."""
    for row in location.alias_rows:
        holders = (other for other in owners.other_than(location.key, row.guid) if other.guid == row.guid)
        if all(holder in owners.rounded for holder in holders):
            return row
    return None
