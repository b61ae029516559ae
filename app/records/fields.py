"""What a field's name means: a column, a reference or a redirect."""

import re
from dataclasses import dataclass
from functools import lru_cache

from app.records.jsonio import Record
from app.records.options import AdapterOptions, is_entity_name, loose_name

COMPOSITE_FIELD, MERGE_FIELD = "$compositeKey", "$mergedInto"
_DESTINED = re.compile(r"_Dest_IDEntity_(?P<column>.+?)_Via_(?P<kind>GUID|Key)(?P<entity>.+)", re.IGNORECASE)
_PLAIN = re.compile(r"(?P<mark>_?)GUID(?P<entity>.+)", re.IGNORECASE)
_REDIRECT = re.compile(r"_Dest_(?P<field>(?P<mark>_?)GUID(?P<entity>.+))", re.IGNORECASE)
_ENDING = "(?:ance|ing|e[sd]?|elines?|ebooks?|eposts?)"
# Words such as Guidance and guide_name start like a reference, and are none.
_WORD = re.compile(rf"_?(?:[Gg]uid{_ENDING}(?![a-z])|GUID{_ENDING.upper()}(?![A-Za-z0-9]))")


def is_plain_word(name: str) -> bool:
    return _WORD.match(name.strip()) is not None


def plain_name(name: str) -> str:
    return name.strip().casefold()


@dataclass(frozen=True, slots=True)
class Reference:
    """A field that sets `column` to the ID of a row of `entity`, named by its Meadow GUID, by its value in
    `match_field`, or else by its key.
    """

    field: str
    entity: str
    column: str
    by_guid: bool
    system: str | None = None
    match_field: str | None = None


class Fields:
    """Reads the field names of one entity's records. It needs no schema, so ingest can use it."""

    def __init__(self, entity: str, options: AdapterOptions) -> None:
        self._own = plain_name(entity)
        self._configured = {plain_name(name): option for name, option in options.references.items()}
        heads = (path.partition(".")[0] for path in options.key_fields)
        # These are the plain names of the fields that a record's key can come from.
        self.identity = set(
            map(plain_name, (f"GUID{entity}", f"_GUID{entity}", COMPOSITE_FIELD, *options.key_fields, *heads))
        )
        self.target = lru_cache(maxsize=1024)(self._target)
        self.loose_target = lru_cache(maxsize=1024)(lambda name: loose_name(self.target(name)))
        self.is_identity = frozenset(map(self.target, self.identity)).__contains__  # It takes a target.

    def reference(self, name: str) -> Reference | None:
        plain = plain_name(name)
        option = self._configured.get(plain) or self._configured.get(plain.removeprefix("_"))
        if option:
            by_guid = plain.startswith("_guid")
            column, match_field = option.column or f"ID{option.entity}", None if by_guid else option.match_field
            return Reference(name, option.entity, column, by_guid, option.system, match_field)
        if is_plain_word(name):
            return None
        if match := _DESTINED.fullmatch(name.strip()):
            found = Reference(name, match["entity"], match["column"], match["kind"].upper() == "GUID")
        elif (match := _PLAIN.fullmatch(name.strip())) and plain_name(match["entity"]) != self._own:
            found = Reference(name, match["entity"], f"ID{match['entity']}", bool(match["mark"]))
        else:
            return None
        return found if is_entity_name(found.entity) else None

    def _target(self, name: str) -> str:
        reference = self.reference(name)
        return plain_name(reference.column if reference else name)


def is_redirect(name: str) -> bool:
    return _REDIRECT.fullmatch(name.strip()) is not None


def spell_out(record: Record) -> Record:
    """Rewrite each `_Dest_GUIDCustomer` pair as one field that names its column, so that it can merge by itself."""
    redirects = [(name, match) for name in record if "_" in name and (match := _REDIRECT.fullmatch(name.strip()))]
    if not redirects:
        return record
    spelled = dict(record)
    for name, match in redirects:
        column = spelled.pop(name)
        field = next((other for other in spelled if plain_name(other) == plain_name(match["field"])), None)
        if field is None or column in (None, ""):
            continue
        if match["mark"]:  # meadow-integration sets both columns for a Meadow GUID, and only the named one for a key.
            spelled[f"_Dest_IDEntity_{column}_Via_GUID{match['entity']}"] = spelled[field]
        else:
            spelled[f"_Dest_IDEntity_{column}_Via_Key{match['entity']}"] = spelled.pop(field)
    return spelled
