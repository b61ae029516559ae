"""The GUIDs that a key can have in Meadow."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256

from app.records.codes import Code
from app.records.identity.collation import collation_key
from app.records.identity.keys import addressed_guid
from app.records.options import DEFAULT_SET_PREFIX, LONGEST_GUID, AdapterOptions
from app.records.problems import BadRecord, quoted

HASH_LENGTH = 32
USUAL_LIMIT = 36  # Also the size of a GUID column that states none.

_SHORTEST = 5  # Meadow replaces a shorter GUID, or its placeholder, with a random one.
_PLACEHOLDER = "0x0000000000000000"
_HASH = re.compile(rf"[0-9a-f]{{{HASH_LENGTH}}}")
_UNSAFE = re.compile(r"[~\x00-\x1f\x7f-\x9f]|\s\Z")


def is_placeholder(guid: str) -> bool:
    """Whether it is what a table gives every row that was added without a GUID, such as "", "0xDe" or all zeros."""
    return len(guid.strip()) < _SHORTEST or not guid.strip("0x-")


def set_prefix(options: AdapterOptions) -> str:
    prefix = options.adapter_set_guid_marshal_prefix
    return DEFAULT_SET_PREFIX if prefix is None else prefix


def entity_prefix(entity: str, options: AdapterOptions) -> str:
    if options.entity_guid_marshal_prefix is not None:
        return options.entity_guid_marshal_prefix
    if options.original_guids:
        return re.sub("[^A-Z]", "", entity) or "UNK"
    return f"E-{entity}"


def guid_prefix(entity: str, options: AdapterOptions) -> str:
    return "".join(f"{part}-" for part in (set_prefix(options), entity_prefix(entity, options)) if part)


@dataclass(frozen=True, slots=True)
class GuidRule:
    prefix: str
    limit: int  # The longest GUID that we make.
    room: int  # The longest GUID that we adopt.
    composite: bool
    cut_limits: tuple[int, ...]

    @classmethod
    def of(cls, entity: str, options: AdapterOptions, column_size: int | None) -> "GuidRule":
        size = min(column_size or USUAL_LIMIT, LONGEST_GUID)
        limit = options.guid_max_length or (min(size, USUAL_LIMIT) if options.original_guids else size)
        cut_limits = tuple({limit: None, USUAL_LIMIT: None}) if options.allow_guid_truncation else ()
        return cls(guid_prefix(entity, options), limit, max(size, limit), bool(options.key_fields), cut_limits)

    @classmethod
    def before_schema(cls, entity: str, options: AdapterOptions) -> "GuidRule":
        """Ingest does not know the GUID column's size, so it assumes the largest."""
        return cls.of(entity, options, LONGEST_GUID)

    @property
    def shortest_start(self) -> str:
        """All of the entity's GUIDs start with this, in any column of the usual size or wider."""
        return "" if self.cut_limits else self.common_start[: USUAL_LIMIT - HASH_LENGTH]

    def is_hashed(self, guid: str) -> bool:
        start, ending = guid[:-HASH_LENGTH], guid[-HASH_LENGTH:]
        is_ours = self.prefix.startswith(start) and start.startswith(self.shortest_start)
        return is_ours and _HASH.fullmatch(ending) is not None

    def prefix_match(self, guid: str) -> int:
        """Count the characters of the prefix that show `guid` to be one of this rule's."""
        if collation_key(guid).startswith(collation_key(self.prefix)):
            return len(self.prefix)
        return len(guid) - HASH_LENGTH if self.is_hashed(guid) else 0

    def readable_keys(self, guid: str) -> list[str]:
        """List the keys that `guid` could spell out, behind the whole prefix or a cut one."""
        lengths = range(len(self.prefix) + 1) if self.cut_limits else [len(self.prefix)]
        return [guid[length:] for length in lengths if guid.startswith(self.prefix[:length])]

    def keys_of(self, guids: Iterable[str], keys: Iterable[str]) -> dict[str, str]:
        """Find, for each of `guids`, the first of `keys` that could have it in a column of any size."""
        wanted, found = set(guids), dict[str, str]()
        by_hash = {guid[-HASH_LENGTH:]: guid for guid in wanted if self.is_hashed(guid)}
        for key in keys:
            for guid in self.adoptable(key):
                if match := (guid if guid in wanted else by_hash.get(guid[-HASH_LENGTH:])):
                    found.setdefault(match, key)
        return found

    @property
    def common_start(self) -> str:
        """Plain and hashed GUIDs all start with this."""
        return self.prefix[: max(0, self.limit - HASH_LENGTH)]

    def plain(self, key: str) -> str | None:
        """A key has a readable GUID only where Meadow would store it and find it again."""
        guid = self.prefix + key
        return guid if not self.composite and self._is_safe(guid, self.limit) else None

    def hashed(self, key: str) -> str | None:
        if self.limit < HASH_LENGTH:
            return None
        digest = sha256((self.prefix + key).encode()).hexdigest()
        return self.common_start + digest[:HASH_LENGTH]

    def hash_of(self, key: str) -> str | None:
        """Return the end of the hashed GUID that the key could have, or that it addresses."""
        guid = self.hashed(key) if (address := addressed_guid(key)) is None else address
        return guid[-HASH_LENGTH:] if guid and (address is None or self.is_hashed(guid)) else None

    def choices(self, key: str) -> Iterator[str]:
        """Yield the GUIDs that a new row for this key may be given, best first."""
        if (address := addressed_guid(key)) is None:
            yield from filter(None, (make(key) for make in (self.plain, self.hashed)))
        elif self._is_safe(address, self.room):
            yield address

    def preferred(self, key: str) -> str:
        for guid in self.choices(key):
            return guid
        raise self.no_choice(key)

    def adoptable(self, key: str) -> list[str]:
        """List the GUIDs that we or meadow-integration may have given this key's row, best first."""
        address = addressed_guid(key)
        if address is not None:
            is_number = address.isdecimal() and address.strip("0")  # Some tables, such as User, have integer GUIDs.
            return [address] if is_number or self._was_storable(address) else []
        written = [] if self.composite else [self.prefix + key, *(self._cut(key, n) for n in self.cut_limits)]
        guids = [*filter(self._was_storable, written), self.hashed(key)]
        return [guid for guid in dict.fromkeys(guids) if guid]

    def no_choice(self, key: str) -> BadRecord:
        if (address := addressed_guid(key)) is not None:
            detail = f"No row can be given the GUID {quoted(address)}: Meadow needs {_SHORTEST} to {self.room}"
            return BadRecord(
                Code.INVALID_GUID, f"{detail} characters, with no '~', control character or trailing blank."
            )
        detail = f"This key needs a hashed GUID of {HASH_LENGTH} characters, and the limit is {self.limit}."
        return BadRecord(Code.INVALID_GUID, f"{detail} Widen the column, or raise GUIDMaxLength.")

    def _was_storable(self, guid: str) -> bool:
        return _SHORTEST <= len(guid) <= self.room

    @staticmethod
    def _is_safe(guid: str, limit: int) -> bool:
        return _SHORTEST <= len(guid) <= limit and guid != _PLACEHOLDER and not _UNSAFE.search(guid)

    def _cut(self, key: str, limit: int) -> str:
        """meadow-integration cuts the prefix first and then the key, counting UTF-16 units."""
        prefix, body = self.prefix.encode("utf-16-le"), key.encode("utf-16-le")
        whole = prefix[: max(0, 2 * limit - len(body))] + body[: 2 * limit]
        return whole.decode("utf-16-le", errors="replace")
