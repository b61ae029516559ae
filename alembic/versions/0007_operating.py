"""Keep notifications, the outcome beside each problem, a run's trouble with Meadow, and which runs are routine."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_Bytewise = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("entities", sa.Column("discards", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("problems", sa.Column("outcome", sa.Text()))
    op.add_column("runs", sa.Column("trouble", sa.Text()))
    for name in ("retries", "in_flight"):
        op.add_column("runs", sa.Column(name, sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("routine", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_index("runs_by_routine", "runs", ["routine", "system", "id"])
    op.create_index(
        "buffer_deletes",
        "buffer",
        ["is_delete", "entity_id", "state", "held"],
        sqlite_where=sa.text("is_delete = 1"),
        postgresql_where=sa.text("is_delete"),
    )
    op.create_table(
        "notifications",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("receiver", _Bytewise, nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("message_id", "body")),
        sa.Column("attempts", sa.Integer(), nullable=False),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("created_at", "due_at", "leased_until")),
    )
    op.create_index("notifications_by_receiver", "notifications", ["receiver", "id"])
    op.create_table(
        "reported_troubles",
        sa.Column("system", _Bytewise, primary_key=True),
        sa.Column("troubles", sa.Text(), nullable=False),
    )
