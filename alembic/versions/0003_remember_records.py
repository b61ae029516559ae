"""Keep delivered records, their links, their drift and their history; index waiting records by their parent."""

import json
from hashlib import sha256

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_BYTEWISE = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_PAGE = 2000


def upgrade() -> None:
    for name in ("history_pruned", "history_blanked"):
        op.add_column("entities", sa.Column(name, sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("guid_map", sa.Column("drift", sa.Text()))
    op.add_column("guid_map", sa.Column("before", sa.Text()))
    # A key that was delivered and has no ID is one whose row was found to be gone.
    op.execute("UPDATE guid_map SET drift = 'row_gone' WHERE meadow_id IS NULL AND run_id IS NOT NULL AND NOT deleted")
    op.add_column("runs", sa.Column("takes_all", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_index("runs_taking_all", "runs", ["takes_all", "system", "id"])
    _partial_index("run_entities_with_samples", "run_entities", "entity", "samples <> '[]'")
    _awaited_parents()
    _kept_records()
    _history()


def _partial_index(name: str, table: str, column: str, condition: str) -> None:
    op.create_index(name, table, [column], sqlite_where=sa.text(condition), postgresql_where=sa.text(condition))


def _awaited_parents() -> None:
    op.add_column("buffer", sa.Column("awaits", _BYTEWISE))
    waiting = sa.text(
        "SELECT slot, problem FROM buffer WHERE slot > :after AND state = 'waiting' "
        f"AND problem_code = 'missing_reference' ORDER BY slot LIMIT {_PAGE}"
    )
    after, note = "", sa.text("UPDATE buffer SET awaits = :awaits WHERE slot = :slot")
    while rows := op.get_bind().execute(waiting, {"after": after}).all():
        parents = [{"slot": row.slot, "awaits": _parent_slot(**json.loads(row.problem)["parent"])} for row in rows]
        op.get_bind().execute(note, parents)
        after = rows[-1].slot
    _partial_index("buffer_by_parent", "buffer", "awaits", "awaits IS NOT NULL")


def _parent_slot(system: str, entity: str, key: str) -> str:
    name = key[:200] + sha256(key.encode()).hexdigest() if len(key) > 200 else key
    return f"{'' if key.startswith('_GUID:') else system}:{entity}:{name}"


def _kept_records() -> None:
    op.create_table(
        "kept",
        sa.Column("slot", _BYTEWISE, primary_key=True),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("content", sa.Text(), nullable=False),
    )
    op.create_table(
        "links",
        *(sa.Column(name, _BYTEWISE, primary_key=True) for name in ("parent", "child", "column_name")),
        sa.Column("entity_id", sa.Integer(), nullable=False),
        sa.Column("linked_id", sa.BigInteger(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "wakeups",
        sa.Column("id", _SERIAL, primary_key=True),
        sa.Column("entity_id", sa.Integer(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("child", _BYTEWISE, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
    )
    op.create_index("wakeups_by_entity", "wakeups", ["entity_id", "reason", "id"])
    op.create_table("skipped", sa.Column("slot", _BYTEWISE, primary_key=True), sqlite_with_rowid=False)


def _history() -> None:
    op.create_table(
        "history",
        sa.Column("id", _SERIAL, primary_key=True),
        sa.Column("system", _BYTEWISE, nullable=False),
        sa.Column("entity_id", sa.Integer(), nullable=False),
        *(sa.Column(name, _BYTEWISE, nullable=False) for name in ("slot", "run_id")),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("key", "guid")),
        sa.Column("meadow_id", sa.BigInteger()),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        *(sa.Column(name, sa.Text()) for name in ("sent", "before", "warnings", "undo")),
        sqlite_autoincrement=True,
    )
    for name, column in (("system", "system"), ("entity", "entity_id"), ("key", "slot"), ("run", "run_id")):
        op.create_index(f"history_by_{name}", "history", [column, "id"])
