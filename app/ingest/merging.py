"""How the posts for one key become the one record that is buffered."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from app.ingest.merged_origins import merged_origin
from app.records.codes import Code
from app.records.fields import MERGE_FIELD, Fields, plain_name, spell_out
from app.records.holds import doubts_among
from app.records.incoming import NO_ORIGIN, MergedRecord, ValidatedRecord
from app.records.jsonio import Record, decode, encode
from app.records.options import loose_name

_MERGE_TARGET = plain_name(MERGE_FIELD)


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
            origin, dropped = merged_origin(self._fields, self.origin, origin, old, new, is_repeat=is_repeat)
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
