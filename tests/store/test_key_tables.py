from sqlalchemy import Text

from app.store import tables
from app.store.key_tables import KEY_TABLES, WITHOUT_KEYS


def test_every_table_is_in_the_registry_once():
    listed = [*WITHOUT_KEYS, *(table for held in KEY_TABLES for table in (held.table, *held.companions))]
    assert sorted(table.name for table in listed) == sorted(tables.metadata.tables)


def test_no_table_with_a_key_is_listed_as_having_none():
    assert not [table.name for table in WITHOUT_KEYS if {"key", "slot", "child"} & set(table.columns.keys())]


def test_a_table_that_erasure_passes_over_has_no_room_for_content():
    only_keys = {"slot", "child", "snapshot_id", "reason", "row_hashes", "key", "target", "target_slot", "run_id"}
    passed_over = [held.table for held in KEY_TABLES if not held.erase]
    texts = {column.name for table in passed_over for column in table.columns if isinstance(column.type, Text)}
    assert texts == only_keys | {"fields", "digest"}  # These two are hashes of the names of fields.
