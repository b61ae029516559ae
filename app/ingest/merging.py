"""How the posts for one key become the one record that is buffered."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from app.records.codes import Code
from app.records.fields import Fields, spell_out
from app.records.holds import doubts_among
from app.records.incoming import NO_ORIGIN, MergedRecord, Origin, ValidatedRecord
from app.records.jsonio import Record, decode, encode

_AND = " and "
_MOST_PLACES = 3


class _Merging:
    """The record is held by target column, with its size kept up to date, so that a small post costs little."""

    def __init__(self, fields: Fields, record: ValidatedRecord) -> None:
        self._fields, self._key = fields, record.key
        self._by_target: dict[str, tuple[Record, int]] = {}
        self._size, self._newest_fields, self._origin = 1, 0, NO_ORIGIN
        self.take(record, None)

    def take(self, record: ValidatedRecord, most_bytes: int | None) -> bool:
        """Return False, and change nothing, if the result would be too large."""
        values, groups = spell_out(decode(record.text)), dict[str, Record]()
        for name, value in values.items():
            groups.setdefault(self._fields.target(name), {})[name] = value
        # In the whole record, one comma takes the place of each group's two braces.
        sized = {target: (group, len(encode(group)) - 1) for target, group in groups.items()}
        replaced, origin = self._by_target.keys() & sized.keys(), record.origin or NO_ORIGIN
        stated = {target for target in replaced if not self._fields.is_identity(target)}
        older = self._without(stated)
        # A later row of the same table replaces a held one whole, even if that had a renamed or a surplus column.
        if origin.table is not None and doubts_among(older.warnings, ()) and self._is_most_of_it(stated):
            replaced = set(self._by_target)
        freed = sum(self._by_target[target][1] for target in replaced)
        size = self._size - freed + sum(group_size for _, group_size in sized.values())
        if most_bytes is not None and size > most_bytes:
            return False
        for target in replaced:
            del self._by_target[target]
        self._origin = _joined(older, origin) if self._by_target else origin
        self._by_target |= sized
        self._size, self._newest_fields = size, len(values)
        return True

    def _without(self, targets: Collection[str]) -> Origin:
        """What was doubtful about a field goes with its value, and so does what has been allowed."""
        if (origin := self._origin) is NO_ORIGIN:
            return origin
        stay = (warning for warning in origin.warnings if self._fields.target(warning.field or "") not in targets)
        warnings = tuple(warning for warning in stay if warning.code not in origin.allowed)
        habits = {name: habit for name, habit in origin.habits.items() if self._fields.target(name) not in targets}
        return replace(origin, warnings=warnings, habits=habits)

    def _is_most_of_it(self, targets: Collection[str]) -> bool:
        return 2 * len(targets) >= sum(not self._fields.is_identity(target) for target in self._by_target)

    def merged(self) -> MergedRecord:
        values = {name: value for group, _ in self._by_target.values() for name, value in group.items()}
        record = ValidatedRecord.of(
            self._key, encode(values), False, None if self._origin == NO_ORIGIN else self._origin
        )
        return MergedRecord(record, inherited=len(values) - self._newest_fields)


def merge(
    fields: Fields,
    buffered: MergedRecord | None,
    posts: Sequence[ValidatedRecord],
    most_bytes: int,
    *,
    deletes_replace: bool,
) -> tuple[MergedRecord, list[ValidatedRecord]]:
    """Return the key's record after `posts`, and the posts that were left out since they would make it too large.

    A delete cuts a key off from all that came before it. Where deletes are not performed, it displaces no record.
    """
    current, later = (buffered, posts) if buffered else (MergedRecord(posts[0]), posts[1:])
    merging, too_large = None, []
    for post in later:
        if current.record.is_delete:
            current = MergedRecord(_after_delete(current.record, post))
        elif post.is_delete:
            if deletes_replace:
                current, merging = MergedRecord(post), None
        else:
            merging = merging or _Merging(fields, current.record)
            if not merging.take(post, most_bytes):
                too_large.append(post)
    return merging.merged() if merging else current, too_large


def _after_delete(delete: ValidatedRecord, post: ValidatedRecord) -> ValidatedRecord:
    """An inferred delete is judged anew. A stated one stays stated, and stays held if it is only stated again."""
    earlier, later = delete.origin or NO_ORIGIN, post.origin or NO_ORIGIN
    if not post.is_delete or earlier.inferred:
        return post
    if held := [warning for warning in earlier.warnings if warning.code == Code.DELETES_HELD]:
        return post if later.inferred else replace(post, origin=later.with_warnings(held))
    return delete if later.inferred and not doubts_among(earlier.warnings, ()) else post


def _joined(older: Origin, newer: Origin) -> Origin:
    if older is NO_ORIGIN:
        return newer
    places = dict.fromkeys(
        place for origin in (older, newer) if origin.place for place in str(origin.place).split(_AND)
    )
    place, habits = _AND.join(list(places)[-_MOST_PLACES:]) or None, older.habits | newer.habits
    joined = replace(newer, place=place, warnings=older.warnings, strict=older.strict or newer.strict, habits=habits)
    return joined.with_warnings(newer.warnings)
