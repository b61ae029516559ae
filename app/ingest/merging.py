"""How the posts for one key become the one record that is buffered."""

from collections.abc import Sequence

from app.records.fields import Fields, spell_out
from app.records.incoming import MOST_WARNINGS, MergedRecord, Origin, ValidatedRecord
from app.records.jsonio import Record, decode, encode

_AND = " and "
_MOST_PLACES = 3


class _Merging:
    """The record is held by target column, with its size kept up to date, so that a small post costs little."""

    def __init__(self, fields: Fields, record: ValidatedRecord) -> None:
        self._fields = fields
        self._by_target: dict[str, tuple[Record, int]] = {}
        self._size = 1
        self.newest_fields = self._newest_targets = 0
        self.take(record, None)

    def take(self, record: ValidatedRecord, most_bytes: int | None) -> bool:
        """Return False, and change nothing, if the result would be too large."""
        values, groups = spell_out(decode(record.text)), dict[str, Record]()
        for name, value in values.items():
            groups.setdefault(self._fields.target(name), {})[name] = value
        # In the whole record, one comma takes the place of each group's two braces.
        sized = {target: (group, len(encode(group)) - 1) for target, group in groups.items()}
        replaced = self._by_target.keys() & sized.keys()
        freed = sum(self._by_target[target][1] for target in replaced)
        size = self._size - freed + sum(group_size for _, group_size in sized.values())
        if most_bytes is not None and size > most_bytes:
            return False
        for target in replaced:
            del self._by_target[target]
        self._by_target |= sized
        self._size, self.newest_fields, self._newest_targets = size, len(values), len(sized)
        return True

    @property
    def has_older_fields(self) -> bool:
        return len(self._by_target) > self._newest_targets

    def merged(self, key: str, origin: Origin | None) -> MergedRecord:
        values = {name: value for group, _ in self._by_target.values() for name, value in group.items()}
        return MergedRecord(
            ValidatedRecord.of(key, encode(values), False, origin), inherited=len(values) - self.newest_fields
        )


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
    merging, too_large, origins = None, [], [current.record.origin]
    for post in later:
        if current.record.is_delete:
            current, origins = MergedRecord(post, held=current.held and post.is_delete), [post.origin]
        elif post.is_delete:
            if deletes_replace:
                current, merging, origins = MergedRecord(post), None, [post.origin]
        else:
            merging = merging or _Merging(fields, current.record)
            if not merging.take(post, most_bytes):
                too_large.append(post)
            elif merging.has_older_fields:
                origins.append(post.origin)
            else:  # Nothing is left of the earlier posts, nor of what was doubtful about them.
                origins = [post.origin]
    return merging.merged(posts[0].key, _joined(origins)) if merging else current, too_large


def _joined(origins: Sequence[Origin | None]) -> Origin | None:
    if not (known := list(filter(None, origins))):
        return None
    places = list(dict.fromkeys(place for origin in known if origin.place for place in str(origin.place).split(_AND)))
    warnings = tuple(dict.fromkeys(warning for origin in known for warning in origin.warnings))
    is_strict = any(origin.strict for origin in known)
    return Origin(_AND.join(places[-_MOST_PLACES:]) or None, None, warnings[-MOST_WARNINGS:], is_strict)
