"""Mark erased keys, keep a request's headers once, note the settings in force, and index hashes and list members."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_Bytewise = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table("erased_keys", sa.Column("slot", _Bytewise, primary_key=True), sqlite_with_rowid=False)
    op.create_table(
        "accepting_settings",
        sa.Column("system", _Bytewise, primary_key=True),
        sa.Column("digest", sa.Text(), nullable=False),
    )
    op.add_column("entities", sa.Column("hashed_until", sa.Text()))
    op.add_column("buffer", sa.Column("guid_hash", _Bytewise))
    has_hash = sa.text("guid_hash IS NOT NULL")
    op.create_index("buffer_by_hash", "buffer", ["guid_hash"], sqlite_where=has_hash, postgresql_where=has_hash)
    op.add_column("list_members", sa.Column("has_left", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_index("list_members_by_presence", "list_members", ["has_left", "slot"])
    _share_headers()


def _share_headers() -> None:
    op.create_table(
        "event_headers",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("headers", sa.Text(), nullable=False),
    )
    op.add_column("rejected_events", sa.Column("headers_id", sa.BigInteger(), nullable=False, server_default="0"))
    op.execute("INSERT INTO event_headers (headers) SELECT DISTINCT headers FROM rejected_events")
    op.execute(
        "UPDATE rejected_events SET headers_id = event_headers.id, size = size + length(event_headers.headers) "
        "FROM event_headers WHERE event_headers.headers = rejected_events.headers"
    )
    op.execute("ALTER TABLE rejected_events DROP COLUMN headers")
    op.create_index("rejected_events_by_headers", "rejected_events", ["headers_id"])
