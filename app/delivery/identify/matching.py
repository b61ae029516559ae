"""Asks Meadow for a row that a key without one may take. `match_choice` decides on the answers."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from app.delivery.locate.finder import Match, RowFinder
from app.delivery.locate.locator import Locator
from app.delivery.locate.value_finder import guid_fault, guid_lookups
from app.delivery.model.options import Target
from app.delivery.model.values import Marshaled
from app.records.codes import Code
from app.records.identity.keys import ADDRESS_MARK, addressed_guid, value_at
from app.records.jsonio import Record, decode, digest, encode
from app.records.options import LONGEST_GUID
from app.records.problems import BadRecord, Parent, Problem, quoted
from app.records.values.conversion import converter
from app.records.values.matching import Sought
from app.records.values.nulls import is_null
from app.store import Connection, entities
from app.store.keys import matches
from app.store.keys.guid_map import BY_SYSTEM
from app.store.keys.matches import CompetingKey
from app.systems import System

CompetingKeys = dict[str, set[CompetingKey]]

_AMBIGUOUS = "Make them differ, or bind the key to one of them with PUT guid-map, and retry."


class RowMatcher:
    def __init__(self, system: System, target: Target, locator: Locator) -> None:
        self._system, self._target, self._locator = system, target, locator
        self._entity, self._rules = target.entity.name, target.rules
        if (other := self._rules.system) is None:
            return
        if other not in system.systems:
            raise BadRecord(Code.UNKNOWN_SYSTEM, f"MatchSystem names the system {other}, which is not configured.")
        if system.systems[other].server_url(self._entity) != target.finder.session.url:
            detail = f"MatchSystem names {other}, whose {self._entity} is on another server."
            raise BadRecord(Code.UNKNOWN_SYSTEM, detail)

    def start(self, records: Iterable[Marshaled]) -> dict[str, Match]:
        """Work out the values that each key looks for, before Meadow is asked."""
        url, begun = self._target.finder.session.url, {}
        for record in records:
            key = record.taken.key
            sought = Sought.of(self._rules.columns, self._match_values(record)) if addressed_guid(key) is None else None
            begun[key] = Match(sought, digest(encode([url, sought.as_parent(self._entity)]))) if sought else Match()
        return begun

    async def find(self, records: Sequence[Marshaled], begun: dict[str, Match], columns: Iterable[str]) -> list[Match]:
        """A GUID that the record gives comes first, then `MatchSystem`, and then `MatchFields`."""
        keyed = {record.taken.key: record for record in records if addressed_guid(record.taken.key) is None}
        found = dict(begun)

        def open_keys() -> list[str]:
            return [key for key in keyed if not (found[key].row or found[key].problem)]

        await self._by_guid(found, {key: guid for key, record in keyed.items() if (guid := record.taken.row_guid)})
        await self._by_system(found, open_keys())
        await self._by_values(found, open_keys())
        unallowed = (key for key in open_keys() if Code.DOUBTFUL_KEY not in keyed[key].taken.allowed)
        await self._doubt_blanks(found, [key for key in unallowed if keyed[key].taken.is_buffered])
        return await self._checked(self._target.finder.with_columns(columns), list(found.values()))

    def competing_keys(self, connection: Connection, begun: dict[str, Match]) -> CompetingKeys:
        """Other systems run beside this one, and may be creating the very rows that these keys look for."""
        found: defaultdict[str, set[CompetingKey]] = defaultdict(set)
        if len(self._system.systems) == 1 or not self._rules.creates or self._target.options.request.dry_run:
            return found
        keys: defaultdict[str | None, list[str]] = defaultdict(list)
        for key, match in begun.items():
            keys[match.digest].append(key)
        digests = filter(None, keys)
        for their_digest, competitor in matches.competing_by_digest(connection, self._target.entity.id, digests):
            for key in keys[their_digest]:
                found[key].add(competitor)
        if self._rules.system and (theirs := entities.find(connection, self._rules.system, self._entity)):
            for key, competitor in matches.competing_by_key(connection, theirs.id, begun):
                found[key].add(competitor)
        return found

    def _match_values(self, record: Marshaled) -> Record:
        """Leave out the values that were posted blank, since marshaling has turned those into 0 or false."""
        if not record.taken.is_delete:
            return {name: value for name, value in record.values.items() if name not in record.blanks}
        posted, options = decode(record.taken.text or "{}"), self._target.options.adapter
        named = ((column, value_at(posted, column.name)) for column in self._rules.columns)
        given = {column: value for column, value in named if not is_null(value, options.format_of(column.name))}
        try:
            return {column.name: converter(column, options)(value, []) for column, value in given.items()}
        except BadRecord:  # No row has a value that its column cannot hold.
            return {}

    async def _by_guid(self, found: dict[str, Match], guids: dict[str, str]) -> None:
        possible = (guid for guid in guids.values() if len(guid) <= LONGEST_GUID)
        lookups = await self._target.finder.reader.by_guids(possible)
        for key, guid in guids.items():
            found[key] = replace(found[key], by_guid={guid: lookups.get(guid)})
            if guid in lookups and (row := lookups[guid].best()):
                found[key] = replace(found[key], row=row, by=f"_GUID{self._entity}")
            else:
                parent = Parent(self._system.name, self._entity, ADDRESS_MARK + guid)
                found[key] = _missed(found[key], f"has the GUID {quoted(guid)}", parent)

    async def _by_system(self, found: dict[str, Match], keys: list[str]) -> None:
        if (system := self._rules.system) is None or not keys:
            return
        rows = await self._locator.by_keys(system, self._entity, {key: {} for key in keys})
        for key in keys:
            if key in rows:
                found[key] = replace(found[key], row=rows[key], by=BY_SYSTEM + system)
            else:
                found[key] = _missed(found[key], f"has this key in {system}", Parent(system, self._entity, key))

    async def _by_values(self, found: dict[str, Match], keys: list[str]) -> None:
        if not self._rules.columns:
            return
        by = ", ".join(column.name for column in self._rules.columns)
        wanted = {sought for key in keys if (sought := found[key].sought)}
        rows = await self._locator.values.find(self._target.finder, wanted, by, _AMBIGUOUS)
        for key in keys:
            match, sought = found[key], found[key].sought
            if sought is None:
                found[key] = _missed(match, f"matches a blank {by}", None)
            elif (row := rows.get(sought)) is None:
                found[key] = _missed(match, f"has {sought}", sought.as_parent(self._entity))
            elif isinstance(row, Problem):
                found[key] = replace(match, problem=row)
            else:
                found[key] = replace(match, row=row, by=by, is_by_values=True)

    async def _doubt_blanks(self, found: dict[str, Match], keys: list[str]) -> None:
        """A value that would match without its outer blanks would give its row a twin."""
        padded = ((key, sought) for key in keys if (sought := found[key].sought))
        trimmed = {
            key: bare
            for key, sought in padded
            if (bare := sought._replace(values=tuple(map(str.strip, sought.values)))) != sought
        }
        rows = await self._locator.values.find(self._target.finder, set(trimmed.values()), "", "")
        for key in (key for key in trimmed if trimmed[key] in rows):
            detail = f"No row has {found[key].sought}, and one has it without the blanks around it. Remove them."
            found[key] = replace(found[key], problem=Problem(Code.DOUBTFUL_KEY, detail))

    async def _checked(self, finder: RowFinder, found: list[Match]) -> list[Match]:
        """The lookup that proves a row's GUID to be its own also reads what the row holds."""
        lookups, checked = await guid_lookups(finder, (match.row for match in found if match.row)), []
        for match in found:
            if match.row and (fault := guid_fault(finder.schema, match.row, lookups)):
                checked.append(replace(match, row=None, problem=fault))
            elif match.row and match.row.guid in lookups:
                checked.append(replace(match, row=lookups[match.row.guid].best()))
            else:
                checked.append(match)
        return checked


def _missed(match: Match, clause: str, awaited: Parent | None) -> Match:
    return replace(match, misses=(*match.misses, clause), awaited=match.awaited or awaited)
