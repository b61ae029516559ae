"""How the posts for one key become the one record that is buffered, and what becomes of their doubts."""

from collections.abc import Iterable, Sequence, Set

from msgspec.structs import replace

from app.records.codes import Code
from app.records.fields import MERGE_FIELD, Fields, plain_name, spell_out
from app.records.holds import SURVEY_DOUBTS, doubts_among
from app.records.incoming import NO_ORIGIN, MergedRecord, Origin, ValidatedRecord
from app.records.jsonio import Record, decode, encode
from app.records.options import loose_name
from app.records.problems import Problem

_MERGE_TARGET = plain_name(MERGE_FIELD)
_AND = " and "
_MOST_PLACES = 3


class _Merging:
    """The record is held by target column, with its size kept up to date, so that a small post costs little."""

    def __init__(self, fields: Fields, record: ValidatedRecord) -> None:
        self._fields, self._key = fields, record.key
        self._by_target: dict[str, tuple[Record, int]] = {}
        self._size, self._newest_fields, self.origin = 1, 0, NO_ORIGIN
        self.take(record, None)

    def take(self, record: ValidatedRecord, most_bytes: int | None) -> bool:
        """Return False, and change nothing, if the result would be too large."""
        values, groups = spell_out(decode(record.text)), dict[str, Record]()
        for name, value in values.items():
            groups.setdefault(self._fields.target(name), {})[name] = value
        # In the whole record, one comma takes the place of each group's two braces.
        sized = {target: (group, len(encode(group)) - 1) for target, group in groups.items()}
        replaced, origin = self._by_target.keys() & sized.keys(), record.origin or NO_ORIGIN
        if self._by_target and (self.origin is not NO_ORIGIN or origin.warnings):
            is_repeat = all(self._by_target.get(target) == group for target, group in sized.items())
            old, new = self._loosely(self._by_target), self._loosely(sized)
            origin, dropped = _merged_origin(self._fields, self.origin, origin, old, new, is_repeat=is_repeat)
            replaced |= {target for target in self._by_target if loose_name(target) in dropped}
        if self.origin.merged_into and not origin.merged_into:
            origin, replaced = replace(origin, merged_into=self.origin.merged_into), replaced - {_MERGE_TARGET}
        freed = sum(self._by_target[target][1] for target in replaced)
        size = self._size - freed + sum(group_size for _, group_size in sized.values())
        if most_bytes is not None and size > most_bytes:
            return False
        for target in replaced:
            del self._by_target[target]
        self._by_target |= sized
        self._size, self._newest_fields, self.origin = size, len(values), origin
        return True

    def _loosely(self, targets: Iterable[str]) -> set[str]:
        return {loose_name(target) for target in targets if not self._fields.is_identity(target)}

    def merged(self) -> MergedRecord:
        values = {name: value for group, _ in self._by_target.values() for name, value in group.items()}
        record = ValidatedRecord.of(self._key, encode(values), False, None if self.origin == NO_ORIGIN else self.origin)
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
    Nor does it displace a merge, since a source often deletes the key that it has merged away.
    """
    current, later = (buffered, posts) if buffered else (MergedRecord(posts[0]), posts[1:])
    merging, too_large = None, []
    for post in later:
        if current.record.is_delete:
            current = MergedRecord(_after_delete(current.record, post))
        elif post.is_delete:
            if deletes_replace and not (merging.origin if merging else current.record.origin or NO_ORIGIN).merged_into:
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


def _merged_origin(
    fields: Fields, older: Origin, newer: Origin, old: Set[str], new: Set[str], *, is_repeat: bool
) -> tuple[Origin, Set[str]]:
    """Return the merged record's origin, and the fields that go because they came with a doubtful row.

    `old` and `new` are the loose targets of the two records, without those of the key.
    """
    warnings = [warning for warning in older.warnings if warning.code not in older.allowed]
    of_row = _row_doubts(fields, warnings, old)
    suspect = old - older.sound if of_row else set()
    # A table's row replaces a doubtful one even if that had a renamed or a surplus column.
    is_replaced = suspect <= new or (newer.table is not None and 2 * len(suspect & new) >= len(suspect))
    dropped = suspect - new if is_replaced and any(doubt.code not in SURVEY_DOUBTS for doubt in of_row) else set()
    left, restated = old - new - dropped, old & new

    def stays(warning: Problem) -> bool:
        if warning in of_row:
            return not is_replaced
        return bool(left) and fields.loose_target(warning.field or "") not in restated

    staying = tuple(filter(stays, warnings))
    lifted = (doubt for doubt in (*older.lifted, *warnings) if doubt.code in SURVEY_DOUBTS and doubt not in staying)
    origin = replace(newer, lifted=tuple(dict.fromkeys(lifted))) if is_repeat else newer
    if not left:
        return origin, dropped
    places = dict.fromkeys(place for side in (older, newer) if side.place for place in str(side.place).split(_AND))
    habits = {name: habit for name, habit in older.habits.items() if fields.loose_target(name) in left}
    suspect = (suspect & left) | (new if _row_doubts(fields, newer.doubts, new) else set())
    origin = replace(
        origin,
        place=_AND.join(list(places)[-_MOST_PLACES:]) or None,
        warnings=staying,
        strict=older.strict or newer.strict,
        habits=habits | newer.habits,
        sound=frozenset((left | new) - suspect if suspect else ()),
    )
    return origin.with_warnings(newer.warnings), dropped


def _row_doubts(fields: Fields, warnings: Iterable[Problem], targets: Set[str]) -> list[Problem]:
    """These doubts are about the whole row, and not about one of its values."""
    return [
        warning
        for warning in warnings
        if warning.code.is_doubt
        if warning.code == Code.UNNAMED_COLUMN or fields.loose_target(warning.field or "") not in targets
    ]
