"""Keep the source's versions, lists of children, open snapshots, and the events that could not be mapped."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_Bytewise = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    for name in ("has_versions", "has_snapshots"):
        op.add_column("entities", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("entities", sa.Column("list_columns", sa.Text(), nullable=False, server_default="[]"))
    op.create_table(
        "versions",
        sa.Column("slot", _Bytewise, primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("key", "state", "previous")),
        sa.Column("unsent", sa.Text()),
    )
    op.create_table(
        "list_versions",
        sa.Column("slot", _Bytewise, primary_key=True),
        sa.Column("version", sa.Text(), nullable=False),
        sqlite_with_rowid=False,
    )
    for table, names in (("list_members", ("slot", "child")), ("snapshot_keys", ("snapshot_id", "slot"))):
        op.create_table(
            table, *(sa.Column(name, _Bytewise, primary_key=True) for name in names), sqlite_with_rowid=False
        )
    op.create_table(
        "snapshots",
        sa.Column("id", _Bytewise, primary_key=True),
        sa.Column("entity_id", sa.Integer(), nullable=False),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("row_count", "record_count")),
        sa.Column("unfinished", sa.Integer(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
    )
    op.create_table(
        "rejected_events",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("system", _Bytewise, nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("confined", sa.Boolean(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("problems", "headers", "event")),
        sqlite_autoincrement=True,
    )
    op.create_index("rejected_events_by_system", "rejected_events", ["system", "id"])
