"""Every event is kept, a write knows its request, a run knows who started it, and small posts can pass a load."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

_BYTEWISE = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def _partial_index(name: str, table: str, condition: str, *columns: str) -> None:
    op.create_index(name, table, list(columns), sqlite_where=sa.text(condition), postgresql_where=sa.text(condition))


def upgrade() -> None:
    op.drop_index("rejected_events_by_headers")
    op.drop_index("rejected_events_by_system")
    op.rename_table("rejected_events", "events")
    op.add_column("events", sa.Column("state", sa.Text(), nullable=False, server_default="rejected"))
    op.add_column("events", sa.Column("settled_at", sa.Double()))
    op.create_index("events_by_headers", "events", ["headers_id"])
    op.create_index("events_by_system", "events", ["system", "id"])
    _partial_index("events_rejected", "events", "settled_at IS NULL", "state", "system", "id")
    _partial_index("events_by_age", "events", "settled_at IS NOT NULL", "settled_at")
    op.create_table(
        "event_keys",
        sa.Column("slot", _BYTEWISE, primary_key=True),
        sa.Column("event_id", sa.BigInteger(), primary_key=True),
        sa.Column("entity", _BYTEWISE, primary_key=True),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("sequence", sa.BigInteger()),
        sqlite_with_rowid=False,
    )
    op.create_index("event_keys_by_event", "event_keys", ["event_id"])
    op.create_table(
        "stated_fields",
        sa.Column("slot", _BYTEWISE, primary_key=True),
        sa.Column("digest", _BYTEWISE, primary_key=True),
        sa.Column("fields", sa.Text(), nullable=False),
        sa.Column("entity_id", sa.Integer(), nullable=False),
        sa.Column("turn", sa.BigInteger(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("stated_fields_by_turn", "stated_fields", ["entity_id", "turn"])
    for table in ("events", "buffer", "history"):
        op.add_column(table, sa.Column("request_id", sa.Text()))
    for table, name in (("buffer", "small_sequence"), ("history", "position"), ("history", "sequence")):
        op.add_column(table, sa.Column(name, sa.BigInteger()))
    _partial_index("buffer_small_posts", "buffer", "small_sequence IS NOT NULL", "small_sequence", "entity_id")
    for name in ("actor", "passes"):
        op.add_column("runs", sa.Column(name, sa.Text()))
    op.execute("ALTER TABLE receipts RENAME COLUMN created_at TO expires_at")
    op.execute("UPDATE receipts SET expires_at = expires_at + 86400")
