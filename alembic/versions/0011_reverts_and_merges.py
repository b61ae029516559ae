"""The history notes reverts and merges, keys get aliases, and a buffered record knows the run that it came with."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_BYTEWISE = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "aliases",
        sa.Column("slot", _BYTEWISE, primary_key=True),
        sa.Column("entity_id", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("target_slot", _BYTEWISE, nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("is_stated", sa.Boolean(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("has_posts", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
    op.create_index("aliases_by_target", "aliases", ["target_slot"])
    op.add_column("entities", sa.Column("has_aliases", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("history", sa.Column("reverts", sa.Text()))
    op.add_column("history", sa.Column("merge", sa.Text()))
    op.add_column("runs", sa.Column("reverted_by", sa.Text()))
    op.add_column("buffer", sa.Column("first_run_id", sa.Text()))
    # The run that last tried a record may not be the one that it came with, so no revert may withdraw these.
    op.execute("UPDATE buffer SET first_run_id = '' WHERE run_id IS NOT NULL")
