"""The tables. Times are seconds since the epoch.

No two indexes of a table start with the same column, so a query has one good plan even when the statistics are stale,
as they always are for a queue.
"""

from hashlib import sha256
from typing import Literal

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
    text,
)

from app.records.identity.keys import ADDRESS_MARK
from app.records.problems import Parent

OUTCOMES = ("created", "updated", "unchanged", "deleted", "skipped", "waiting", "failed")

_LONGEST_INDEXED = 200
_Bytewise = Text().with_variant(Text(collation="C"), "postgresql")
_Serial = BigInteger().with_variant(Integer, "sqlite")


def slot(scope: object, name: str) -> str:
    """A slot is one indexable value for a key of any length within its entity."""
    if len(name) > _LONGEST_INDEXED:
        name = name[:_LONGEST_INDEXED] + sha256(name.encode()).hexdigest()
    return f"{scope}:{name}"


def parent_slot(parent: Parent) -> str:
    """A parent that is named by its GUID is the same in every system."""
    return slot(f"{'' if parent.key.startswith(ADDRESS_MARK) else parent.system}:{parent.entity}", parent.key)


def slots_of(table: Table, scope: object, after_key: str = "") -> ColumnElement[bool]:
    return (table.c.slot > slot(scope, after_key)) & (table.c.slot < f"{scope};")  # ";" follows ":".


def _flag(name: str) -> Column[bool]:
    return Column(name, Boolean, nullable=False, server_default=false())


def _partial_index(name: str, condition: str, *columns: str) -> Index:
    return Index(name, *columns, sqlite_where=text(condition), postgresql_where=text(condition))


def _flag_index(name: str, flag: str, *columns: str) -> Index:
    """SQLite uses a partial index only for a query that spells its condition alike."""
    return Index(name, flag, *columns, sqlite_where=text(f"{flag} = 1"), postgresql_where=text(flag))


metadata = MetaData()

entities = Table(
    "entities",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("system", _Bytewise, nullable=False),
    Column("entity", _Bytewise, nullable=False),
    Column("key_fields", Text, nullable=False),
    Column("guid_prefix", Text),
    Column("parents", Text, nullable=False),
    _flag("has_addresses"),  # Some record has been buffered under a Meadow GUID in place of a key.
    Column("last_sequence", BigInteger, nullable=False),
    # Kept in step by every write, so that no count has to scan.
    *(Column(name, BigInteger, nullable=False) for name in ("pending", "waiting", "failed", "mapped")),
    # The last ID of its history that has been pruned, and the last whose content has been removed.
    *(Column(name, BigInteger, nullable=False, server_default="0") for name in ("history_pruned", "history_blanked")),
    _flag("has_matches"),  # Some key has been given a row that was not made for it.
    _flag("has_versions"),
    _flag("has_snapshots"),  # A snapshot of it may be open.
    Column("list_columns", Text, nullable=False, server_default="[]"),  # The references that some Within has named.
    Column("discards", BigInteger, nullable=False, server_default="0"),  # How many records were ever discarded.
    Column("hashed_until", Text),  # The position up to which its buffer has `guid_hash`, a blank, and the prefix used.
    Column("snapshot_ends", Text, nullable=False, server_default="[]"),  # Digests of the last snapshots' last keys.
    _flag("has_aliases"),  # Some key has been merged into another, or is about to be.
    UniqueConstraint("system", "entity", name="entities_by_name"),
)

BufferState = Literal["pending", "waiting", "failed"]

buffer = Table(
    "buffer",
    metadata,
    Column("slot", _Bytewise, primary_key=True),
    Column("entity_id", Integer, nullable=False),
    Column("state", Text, nullable=False),
    Column("position", BigInteger, nullable=False),  # The sequence under which it entered; a merge keeps it.
    Column("sequence", BigInteger, nullable=False),
    Column("key", Text, nullable=False),
    Column("is_delete", Boolean, nullable=False),
    Column("size", Integer, nullable=False),
    Column("digest", Text, nullable=False),
    Column("received_at", Double, nullable=False),
    Column("run_id", Text),  # The last run that gave it an outcome and left it here.
    Column("problem", Text),
    Column("problem_code", Text),
    Column("problem_field", Text),
    _flag("held"),  # Its problem is a doubt, which needs consent.
    _flag("sent"),  # A request with this record may have reached Meadow, and its outcome is not recorded.
    Column("inherited", Integer, nullable=False, server_default="0"),  # How many fields came with earlier posts.
    Column("awaits", _Bytewise),  # The `parent_slot` of the parent that it waits for.
    Column("origin", Text),
    Column("record", Text, nullable=False),
    Column("guid_hash", _Bytewise),  # The end of its hashed GUID. It is filled in once a record addresses a row by one.
    Column("first_run_id", Text),  # The first run that left it here since its last post.
    Column("request_id", Text),  # This is the request of its last post.
    Column("small_sequence", BigInteger),  # Its sequence, if its last post had so few records that it may pass a load.
    _partial_index("buffer_small_posts", "small_sequence IS NOT NULL", "small_sequence", "entity_id"),
    _partial_index("buffer_by_hash", "guid_hash IS NOT NULL", "guid_hash"),
    Index("buffer_in_order", "entity_id", "state", "position"),
    _partial_index("buffer_by_parent", "awaits IS NOT NULL", "awaits"),
    _flag_index("buffer_deletes", "is_delete", "entity_id", "state", "held"),
    _flag_index("buffer_held", "held", "entity_id", "problem_code"),
)
IS_INFERRED = buffer.c.origin.contains('"inferred":true')  # The record is a delete that no one has stated.

IS_MERGE = buffer.c.origin.contains('"merged_into":')

# How a key came by its row: it made the row, found it under its own GUID, matched it by values or by another
# system's key, was given it by an admin, or is itself the row's GUID. A "relinked" key is such a GUID too, and stays
# only until the row's link has followed a merge.
Tie = Literal["created", "adopted", "matched", "bound", "addressed", "relinked"]
MATCHED_TIES: tuple[Tie, ...] = ("matched", "bound")

guid_map = Table(
    "guid_map",
    metadata,
    Column("slot", _Bytewise, primary_key=True),
    Column("entity_id", Integer, nullable=False),
    Column("key", Text, nullable=False),
    Column("guid", _Bytewise, nullable=False),
    Column("collation_key", _Bytewise, nullable=False),  # Equal for GUIDs that Meadow may take for the same.
    Column("meadow_id", BigInteger),
    Column("deleted", Boolean, nullable=False),
    Column("hash", Text),
    Column("repeat_digest", Text),
    Column("stamp", Text),
    Column("is_new", Boolean, nullable=False),  # We chose the GUID, and no run has counted the row as created yet.
    Column("in_flight", Integer),  # The entity's ID while a write may be under way.
    _flag("restoring"),  # We may have undeleted the row, for a write that is not confirmed.
    Column("run_id", Text),
    Column("delivered_at", Double),
    Column("drift", Text),  # How its row is known to differ from what we delivered.
    Column("before", Text),  # What the row held before the write that is in flight.
    Column("tie", Text, nullable=False, server_default="adopted"),
    Column("matched_by", Text),
    Column("match_digest", _Bytewise),
    _flag("deleted_by_other"),
    _partial_index("guid_map_by_match", "match_digest IS NOT NULL", "match_digest"),
    Index("guid_map_by_guid", "collation_key", "guid", unique=True),
    Index("guid_map_by_id", "meadow_id", "entity_id"),
    _partial_index("guid_map_in_flight", "in_flight IS NOT NULL", "in_flight"),
    sqlite_with_rowid=False,
)

rounded_keys = Table("rounded_keys", metadata, Column("slot", _Bytewise, primary_key=True))

# Both slots are those that `parent_slot` gives, so the alias of a GUID counts in every system.
aliases = Table(
    "aliases",
    metadata,
    Column("slot", _Bytewise, primary_key=True),
    Column("entity_id", Integer, nullable=False),
    Column("key", Text, nullable=False),
    Column("target_slot", _Bytewise, nullable=False),
    Column("target", Text, nullable=False),
    Column("is_stated", Boolean, nullable=False),
    Column("run_id", Text, nullable=False),
    _flag("has_posts"),
    Index("aliases_by_target", "target_slot"),
)

kept = Table(
    "kept",
    metadata,
    Column("slot", _Bytewise, primary_key=True),
    Column("key", Text, nullable=False),
    Column("size", Integer, nullable=False),
    Column("content", Text, nullable=False),
)

# An index of the links in `kept`, by parent.
links = Table(
    "links",
    metadata,
    Column("parent", _Bytewise, primary_key=True),
    Column("child", _Bytewise, primary_key=True),
    Column("column_name", _Bytewise, primary_key=True),
    Column("entity_id", Integer, nullable=False),
    Column("linked_id", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# Children whose parent has arrived, or has a new ID. Any system adds rows, and only the child's own removes them.
wakeups = Table(
    "wakeups",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("entity_id", Integer, nullable=False),
    Column("reason", Text, nullable=False),
    Column("child", _Bytewise, nullable=False),
    Column("at", Double, nullable=False),
    Index("wakeups_by_entity", "entity_id", "reason", "id"),
)

# Keys whose last post an option dropped.
skipped = Table("skipped", metadata, Column("slot", _Bytewise, primary_key=True), sqlite_with_rowid=False)

# Keys whose content was erased, and that have had no new record since.
erased_keys = Table("erased_keys", metadata, Column("slot", _Bytewise, primary_key=True), sqlite_with_rowid=False)

versions = Table(
    "versions",
    metadata,
    Column("slot", _Bytewise, primary_key=True),
    Column("key", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("previous", Text, nullable=False),  # The state without what is buffered, to which a discard goes back.
    Column("unsent", Text),  # While the key is deleted, the record that it would come back with.
)

# The newest version of each parent's list of children, and every key that has been in it.
list_versions = Table(
    "list_versions",
    metadata,
    Column("slot", _Bytewise, primary_key=True),
    Column("version", Text, nullable=False),
    sqlite_with_rowid=False,
)
list_members = Table(
    "list_members",
    metadata,
    Column("slot", _Bytewise, primary_key=True),
    Column("child", _Bytewise, primary_key=True),  # An empty one says that the children in `links` have been added.
    _flag("has_left"),  # Later lists pass it over, or each would cost as much as the parent's whole past.
    Index("list_members_by_presence", "has_left", "slot"),
    sqlite_with_rowid=False,
)

snapshots = Table(
    "snapshots",
    metadata,
    Column("id", _Bytewise, primary_key=True),
    Column("entity_id", Integer, nullable=False),
    *(Column(name, BigInteger, nullable=False) for name in ("row_count", "record_count")),
    Column("unfinished", Integer, nullable=False),  # How many parts were begun and not stored.
    Column("expires_at", Double, nullable=False),
    Column("ending", Text),  # How its last part ended.
)

# The keys that were posted while a snapshot was open.
snapshot_keys = Table(
    "snapshot_keys",
    metadata,
    Column("snapshot_id", _Bytewise, primary_key=True),
    Column("slot", _Bytewise, primary_key=True),
    Column("row_hashes", Text),  # For a table's row in a part: a digest of its field names, and one of its values.
    sqlite_with_rowid=False,
)

EventState = Literal["rejected", "ignored", "mapped"]

events = Table(
    "events",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("system", _Bytewise, nullable=False),
    Column("received_at", Double, nullable=False),
    Column("confined", Boolean, nullable=False),
    Column("size", Integer, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("problems", "event")),
    Column("headers_id", BigInteger, nullable=False, server_default="0"),
    Column("state", Text, nullable=False, server_default="rejected"),
    Column("settled_at", Double),  # EventDays count from when it was mapped or ignored. A rejected event has none.
    Column("request_id", Text),
    Index("events_by_headers", "headers_id"),
    Index("events_by_system", "system", "id"),
    _partial_index("events_rejected", "settled_at IS NULL", "state", "system", "id"),
    _partial_index("events_by_age", "settled_at IS NOT NULL", "settled_at"),
    sqlite_autoincrement=True,  # A discard names an ID, which must not have come to mean another event.
)

# The headers of a request, which all of its events share.
event_headers = Table(
    "event_headers", metadata, Column("id", _Serial, primary_key=True), Column("headers", Text, nullable=False)
)

# The keys that an event gave. The slot is of the system, since an entity's ID may pass to another entity.
event_keys = Table(
    "event_keys",
    metadata,
    Column("slot", _Bytewise, primary_key=True),
    Column("event_id", BigInteger, primary_key=True),
    Column("entity", _Bytewise, primary_key=True),
    Column("key", Text, nullable=False),
    Column("sequence", BigInteger),  # It names the buffered record that the key went into, unless it was stale.
    Index("event_keys_by_event", "event_id"),
    sqlite_with_rowid=False,
)

# While a system keeps events: each set of fields that a post has stated for a key, and when one last did.
stated_fields = Table(
    "stated_fields",
    metadata,
    Column("slot", _Bytewise, primary_key=True),
    Column("digest", _Bytewise, primary_key=True),
    Column("fields", Text, nullable=False),
    Column("entity_id", Integer, nullable=False),
    Column("turn", BigInteger, nullable=False),
    Index("stated_fields_by_turn", "entity_id", "turn"),
    sqlite_with_rowid=False,
)

history = Table(
    "history",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("system", _Bytewise, nullable=False),
    Column("entity_id", Integer, nullable=False),
    Column("slot", _Bytewise, nullable=False),
    Column("run_id", _Bytewise, nullable=False),
    Column("key", Text, nullable=False),
    Column("guid", Text, nullable=False),
    Column("meadow_id", BigInteger),
    Column("at", Double, nullable=False),
    Column("outcome", Text, nullable=False),
    *(Column(name, Text) for name in ("sent", "before", "warnings", "undo", "matched_by")),
    Column("reverts", Text),  # The run that this write's run reverts.
    Column("merge", Text),
    Column("request_id", Text),
    *(Column(name, BigInteger) for name in ("position", "sequence")),  # Its record had the posts from one to the other.
    Index("history_by_system", "system", "id"),
    Index("history_by_entity", "entity_id", "id"),
    Index("history_by_key", "slot", "id"),
    Index("history_by_run", "run_id", "id"),
    sqlite_autoincrement=True,  # Clients hold IDs as cursors, so none may be used twice.
)

runs = Table(
    "runs",
    metadata,
    Column("id", _Bytewise, primary_key=True),  # The IDs sort by time.
    Column("system", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("request", Text, nullable=False),
    Column("kind", Text, nullable=False, server_default="integrate"),
    Column("delivers", Boolean, nullable=False),
    _flag("takes_all"),  # It delivers, and takes every buffered record of its system.
    Column("direct", Boolean, nullable=False),  # Executed by the program that asked for it, and never resumed.
    Column("attempt", Integer, nullable=False),
    Column("cancel_requested", Boolean, nullable=False),
    Column("error", Text),
    Column("created_at", Double, nullable=False),
    Column("started_at", Double),
    Column("heartbeat_at", Double),
    Column("finished_at", Double),
    Column("trouble", Text),  # Why its requests to Meadow are not getting through just now.
    *(Column(name, BigInteger, nullable=False, server_default="0") for name in ("retries", "in_flight")),
    _flag("routine"),  # It took only a few new records, and none of them had a problem.
    Column("reverted_by", Text),
    Column("actor", Text),
    Column("passes", Text),  # The long run between whose pages this one goes.
    Index("runs_by_system", "system", "id"),
    Index("runs_by_state", "state", "id"),
    Index("runs_taking_all", "takes_all", "system", "id"),
    Index("runs_by_routine", "routine", "system", "id"),
)


def _run_id(primary_key: bool = False) -> Column[str]:
    return Column(
        "run_id", _Bytewise, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=primary_key, nullable=False
    )


run_entities = Table(
    "run_entities",
    metadata,
    _run_id(primary_key=True),
    Column("entity", Text, primary_key=True),
    Column("position", Integer, nullable=False),
    Column("high_water_mark", BigInteger, nullable=False),  # The last buffer position that the run takes.
    Column("delete_budget", BigInteger),
    Column("cursor", Text),
    Column("samples", Text, nullable=False),
    Column("started_at", Double),
    Column("advanced_at", Double),
    *(Column(name, BigInteger, nullable=False) for name in ("total", *OUTCOMES)),
    _partial_index("run_entities_with_samples", "samples <> '[]'", "entity"),
)

problem_groups = Table(
    "problem_groups",
    metadata,
    _run_id(primary_key=True),
    *(Column(name, Text, primary_key=True) for name in ("entity", "severity", "code", "field")),
    Column("count", BigInteger, nullable=False),
    Column("examples", Text, nullable=False),
)

problems = Table(
    "problems",
    metadata,
    Column("id", _Serial, primary_key=True),
    _run_id(),  # The last run that had it, with which it is pruned.
    *(Column(name, Text, nullable=False) for name in ("entity", "severity", "code", "detail")),
    Column("key", Text),
    Column("field", Text),
    Column("digest", _Bytewise),
    Column("outcome", Text),  # This is the outcome of the problem's record.
    Index("problems_by_run", "run_id", "id"),
    Index("problems_by_digest", "digest"),
)

problem_ranges = Table(
    "problem_ranges",
    metadata,
    _run_id(primary_key=True),
    Column("first_id", BigInteger, primary_key=True),
    Column("last_id", BigInteger, primary_key=True),
)

notifications = Table(
    "notifications",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("receiver", _Bytewise, nullable=False),  # It is a digest, since an address may hold a secret.
    *(Column(name, Text, nullable=False) for name in ("message_id", "body")),
    Column("attempts", Integer, nullable=False),
    *(Column(name, Double, nullable=False) for name in ("created_at", "due_at", "leased_until")),
    Index("notifications_by_receiver", "receiver", "id"),
)

reported_troubles = Table(
    "reported_troubles",
    metadata,
    Column("system", _Bytewise, primary_key=True),
    Column("troubles", Text, nullable=False),
)

saved_mappings = Table(
    "saved_mappings",
    metadata,
    Column("system", _Bytewise, primary_key=True),
    Column("name", _Bytewise, primary_key=True),
    Column("mapping", Text, nullable=False),
)

# Each system has a digest of the options under which the service accepts its records.
accepting_settings = Table(
    "accepting_settings",
    metadata,
    Column("system", _Bytewise, primary_key=True),
    Column("digest", Text, nullable=False),
)

receipts = Table(
    "receipts",
    metadata,
    Column("slot", _Bytewise, primary_key=True),
    Column("fingerprint", Text, nullable=False),
    Column("reply", Text, nullable=False),
    Column("expires_at", Double, nullable=False),
    Index("receipts_by_age", "expires_at"),
)

totals = Table(
    "totals",
    metadata,
    *(Column(name, Text, primary_key=True) for name in ("name", "labels", "part")),
    Column("value", Double, nullable=False),
)

job_schema = Table("job_schema", metadata, Column("last_migration", Text, primary_key=True))
