"""Posts meet their keys' versions and lists. What is left to buffer can then be merged in order of arrival."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from app.ingest.own_rows import removable
from app.ingest.versions.child_lists import ChildLists
from app.ingest.versions.whole_records import WholeRecords
from app.records.codes import Code
from app.records.fields import Fields, plain_name, spell_out
from app.records.identity.keys import naming
from app.records.identity.rounded_keys import MARK
from app.records.incoming import NO_ORIGIN, Children, Origin, ValidatedRecord
from app.records.jsonio import Record, decode, encode, to_text
from app.records.options import AdapterOptions
from app.records.problems import Problem, quoted
from app.records.versions import NOT_STATED, KeyVersions, as_read_today, is_older, is_time, just_after, mixed_kinds
from app.store import Connection, entities
from app.store.buffer import buffer
from app.store.engine.clock import now
from app.store.entities import Entity
from app.store.keys import versions
from app.store.keys.key_sets import erased_keys
from app.store.keys.versions import Stored
from app.systems import System


def is_needed(entity: Entity, records: Sequence[ValidatedRecord]) -> bool:
    return entity.has_versions or any(record.version is not None or record.children for record in records)


class Versioning:
    """Applies versions to one chunk of one entity's posts. `removed` are the keys that a list of children left out."""

    def __init__(self, connection: Connection, system: System, entity: Entity, allowed: frozenset[str]) -> None:
        self.stale, self._allowed = 0, allowed
        self.removed: list[str] = []
        self.removals: list[ValidatedRecord] = []  # These are their deletes, with each list's position and version.
        self.refused: list[tuple[ValidatedRecord, Problem]] = []
        self._connection, self._entity, self._options = connection, entity, system.options_for(entity.name)
        self._system, self._fields = system, system.validator(entity.name).fields
        self._format = system.validator(entity.name).format_of(self._options.version_field or "Version")
        self._always_sent = Fields(entity.name, AdapterOptions()).identity | {"deleted"}
        self._child_lists, self._whole = ChildLists(system, entity), WholeRecords(connection, system, entity)
        self._stored: dict[str, Stored] = {}
        self._states: dict[str, KeyVersions] = {}
        self._buffered: set[str] = set()
        self._posted: set[str] = set()
        self._known: dict[str, Record] = {}
        self._list_versions: dict[str, str] = {}
        self._new_list_versions: dict[str, str] = {}
        self._members: defaultdict[str, set[str]] = defaultdict(set)
        self._left: set[tuple[str, str]] = set()  # Each pair is a list's name and a key that has left it.

    def posts_for(self, records: Sequence[ValidatedRecord], *, in_snapshot: bool) -> list[ValidatedRecord]:
        lists = [self._child_lists.column_and_parent(record.children) for record in records if record.children]
        columns = self._list_columns({column for column, _ in lists})
        values = [{} if record.is_delete or record.children else spell_out(decode(record.text)) for record in records]
        named = [self._child_lists.named_by(fields, columns) if columns else {} for fields in values]
        self._members |= versions.members(self._connection, self._entity.id, lists) if lists else {}
        self._posted = {record.key for record in records if not record.children}
        self._load(self._posted.union(*self._members.values()))
        if columns:
            joined = (*named, *(state.lists for state in self._states.values()))
            names = {*self._members, *(name for by_column in joined for name in by_column.values())}
            self._list_versions = versions.of_lists(self._connection, names)
        if self._format.date_format and any(record.version and is_time(record.version) for record in records):
            self._states = {key: state.as_read_today(self._format) for key, state in self._states.items()}
            self._list_versions = {name: as_read_today(old, self._format) for name, old in self._list_versions.items()}
        posts = []
        unversioned = (record.key for record in records if record.version is None and not record.children)
        self._known = self._whole.by_target([key for key in unversioned if self._states[key].fields])
        for record, its_values, its_lists in zip(records, values, named, strict=True):
            if record.origin and record.origin.merged_into:
                posts.append(record)
            elif problem := self._mixed_kinds(record, its_lists):
                self.refused.append((record, problem))
            elif record.children:
                deletes = self._after_list(record.children, record.version)
                self.removals += (replace(it, position=record.position, version=record.version) for it in deletes)
                posts += deletes
            elif record.is_delete:
                posts += self._after_delete(record)
            else:
                posts += self._after_record(record, its_values, its_lists, in_snapshot)
        erased_keys.remove(self._connection, self._entity.id, (post.key for post in posts if not post.is_delete))
        self._whole.keep_for(self._deleted_and_changed())
        return posts

    def deletes_for(self, keys: Sequence[str]) -> list[ValidatedRecord]:
        """Keys that a snapshot lacks keep their versions, so that the same row brings them back."""
        if self._entity.has_versions:
            self._posted = set(keys)
            self._load(keys)
            for key in keys:
                if self._states[key].is_live and self._states[key].fields:
                    self._states[key] = replace(self._states[key], left_out_of="snapshot")
            self._whole.keep_for(self._deleted_and_changed())
        return list(map(self._delete_of, keys))

    def save(self, but_for: Collection[str]) -> None:
        changed, joined = {}, []
        for key, state in self._states.items():
            old, text = self._stored[key], to_text(state)
            new = Stored(text, old.previous if key in self._buffered else old.state)
            has_news = text != old.state or (key in self._posted and (new != old or key in self._whole.unsent))
            if has_news and key not in but_for:
                changed[key] = new
                may_have_left = '"left_out_of":' in old.state
                names = [name for name in state.lists.values() if may_have_left or to_text(name) not in old.state]
                joined += [(name, key) for name in names]
        were_deleted = [key for key, new in changed.items() if not versions.decode_state(new.previous).is_live]
        unsent = versions.unsent(self._connection, self._entity.id, were_deleted, restored=True) if were_deleted else {}
        versions.save(self._connection, self._entity.id, changed, unsent | self._whole.unsent)
        versions.save_list_versions(self._connection, self._new_list_versions)
        versions.set_members(self._connection, self._entity.id, joined)
        left = ((name, key) for name, key in self._left if key not in self._members[name] and key not in but_for)
        versions.set_members(self._connection, self._entity.id, left, has_left=True)

    def _list_columns(self, named: set[str]) -> set[str]:
        """Once a column has been named by Within, every record notes its parent there, those buffered before too."""
        known, new = set(self._entity.list_columns), named.difference(self._entity.list_columns)
        if new or not self._entity.has_versions:
            entities.set_has_versions(self._connection, self._entity.id, sorted(known | new))
        for page in self._child_lists.of_buffered(self._connection, new) if new else ():
            stored, changed = versions.by_keys(self._connection, self._entity.id, page), {}
            for key, lists in page.items():
                text, previous = stored.get(key, Stored())
                state = versions.decode_state(text)
                changed[key] = Stored(to_text(replace(state, lists=state.lists | lists)), previous)
            versions.save(self._connection, self._entity.id, changed, {})
            joined = [(name, key) for key, lists in page.items() for name in lists.values()]
            versions.set_members(self._connection, self._entity.id, joined)
        return known | new

    def _load(self, keys: Collection[str]) -> None:
        found = versions.by_keys(self._connection, self._entity.id, keys)
        self._stored = {key: found.get(key, Stored()) for key in keys}
        self._states = {key: versions.decode_state(stored.state) for key, stored in self._stored.items()}
        self._buffered = set(buffer.heads(self._connection, self._entity.id, keys))

    def _mixed_kinds(self, record: ValidatedRecord, lists: dict[str, str]) -> Problem | None:
        if not record.version:
            return None
        if record.children:
            known = [self._list_versions.get(self._child_lists.name_of(record.children))]
        else:
            known = [self._states[record.key].latest, *map(self._list_versions.get, lists.values())]
        return next(filter(None, (mixed_kinds(record.version, earlier) for earlier in known)), None)

    def _after_record(
        self, record: ValidatedRecord, values: Record, lists: dict[str, str], in_snapshot: bool
    ) -> list[ValidatedRecord]:
        key, before = record.key, self._states[record.key]
        if record.version is None and Code.UNVERSIONED not in self._allowed and self._has_undelivered_delete(key):
            self.stale += 1  # A held record would take the place of that delete for good.
            return []
        targets = {name: self._fields.target(name) for name in values if not self._is_always_sent(name)}
        columns = before.as_stored(targets)
        won = before.won_by(record.version, set(columns.values()))
        origin, contested = record.origin or NO_ORIGIN, self._contested(record, values, columns)
        if contested and self._has_undelivered_version(key) and Code.UNVERSIONED not in self._allowed:
            won = set(won) - {columns.get(name) for name in contested}  # Merging would lose the newer values for good.
            self.stale += 1
        elif contested:
            record = replace(record, origin=replace(origin, allowed=self._allowed).with_warnings(contested.values()))
        after = before.after_record(record.version, won, lists, self._list_versions)
        if in_snapshot and after.left_out_of == "snapshot":
            after = replace(after, left_out_of=None)
        self._states[key] = after
        for name in after.lists.values():
            self._members[name].add(key)
        winning = {name: value for name, value in values.items() if name not in columns or columns[name] in won}
        self._whole.add(key, winning)
        if not after.is_live:
            if before.is_live and (before.latest or key in self._buffered):  # It has moved to a list that lacks it.
                self.stale += 1
                self.removed.append(key)
                return [self._delete_of(key)]
        elif not before.is_live and before.fields:
            whole = self._whole.of(key)
            origin = replace(record.origin or NO_ORIGIN, from_kept=frozenset(whole.keys() - winning.keys()))
            return [replace(record, origin=origin).with_values(whole | winning)]
        elif won or not before.is_live or record.version in (None, after.latest):
            return [record if len(winning) == len(values) else record.with_values(winning)]
        self.stale += 1
        return []

    def _contested(self, record: ValidatedRecord, values: Record, columns: dict[str, str]) -> dict[str, Problem]:
        """Find the fields in which a post without a version differs from a value that has one."""
        state, known, found = self._states[record.key], self._known.get(record.key, {}), {}
        if record.version is not None:
            return {}
        delivered = self._delivered(record.key)
        if delivered.deleted and delivered.has_stated_version and delivered.latest == state.latest:
            detail = f"This post has no version, and would restore a row that version {state.latest} deleted."
            found["Deleted"] = Problem(Code.UNVERSIONED, detail)
        for name, column in columns.items():
            if column in state.fields and (column not in known or _text(known[column]) != _text(values[name])):
                old = quoted(known[column]) if column in known else "its value"
                detail = f"{name} would go from {old}, of version {state.fields[column]}, to {quoted(values[name])}"
                found[name] = Problem(Code.UNVERSIONED, f"{detail}, which has no version. Send it with one.", name)
        return found

    def _delivered(self, key: str) -> KeyVersions:
        return versions.decode_state(self._stored[key].previous if key in self._buffered else self._stored[key].state)

    def _has_undelivered_version(self, key: str) -> bool:
        return self._delivered(key).fields != self._states[key].fields

    def _has_undelivered_delete(self, key: str) -> bool:
        state = self._states[key]
        return state.deleted and not (state.latest or "+").endswith("+") and not self._delivered(key).deleted

    def _is_always_sent(self, name: str) -> bool:
        return plain_name(name) in self._always_sent or name.startswith(MARK)

    def _after_delete(self, record: ValidatedRecord) -> list[ValidatedRecord]:
        if self._options.perform_deletes:
            before = self._states[record.key]
            after = before.after_delete(record.version or just_after(before.latest, now(self._connection)))
            if after is None:
                self.stale += 1
                return []
            self._states[record.key] = after
        return [record]

    def _after_list(self, children: Children, version: str | None) -> list[ValidatedRecord]:
        column, parent = self._child_lists.column_and_parent(children)
        name = self._child_lists.name(column, parent)
        known = self._list_versions.get(name)
        if not self._options.perform_deletes or (version and is_older(version, known)):
            return []
        if version == NOT_STATED:
            version = just_after(known, now(self._connection))
        if version:
            self._list_versions[name] = self._new_list_versions[name] = version
        # A discard gives a list the newest version that one of its keys shows, so an empty list keeps one for that.
        gone, must_keep_key = [], not children.keys
        lacked = self._members[name].difference(children.keys)
        for key in sorted(removable(self._connection, self._system, self._entity, lacked)):
            before = after = self._states[key]
            if must_keep_key or before.left_out_of != "list":
                after = self._states[key] = before.after_list_without_it(column, name, version)
            has_moved = after.lists.get(column, name) != name
            if must_keep_key and after.left_out_of == "list" and not has_moved:
                must_keep_key = False
            elif after.left_out_of == "list" or has_moved:
                self._members[name].remove(key)
                self._left.add((name, key))
            if not after.is_live and (before.is_live or before.left_out_of == "snapshot"):
                gone.append(key)
        self.removed += gone
        return list(map(self._delete_of, gone))

    def _deleted_and_changed(self) -> list[str]:
        """Only a key with versions needs its record kept, since late posts can add to it."""
        return [
            key
            for key, state in self._states.items()
            if state.fields and not state.is_live and (key in self._posted or to_text(state) != self._stored[key].state)
        ]

    def _delete_of(self, key: str) -> ValidatedRecord:
        record = naming(self._entity.name, key, self._options.key_fields) | {"Deleted": True}
        return ValidatedRecord.of(key, encode(record), True, Origin(inferred=True, allowed=self._allowed))


def _text(value: object) -> str:
    return "" if value is None else str(value)
