"""Remember how a key was matched to a row that existed, and who deleted a row that several keys share."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for table, name in (("entities", "has_matches"), ("guid_map", "deleted_by_other")):
        op.add_column(table, sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    for table in ("guid_map", "history"):
        op.add_column(table, sa.Column("matched_by", sa.Text()))
    op.add_column("guid_map", sa.Column("match_digest", sa.Text().with_variant(sa.Text(collation="C"), "postgresql")))
    is_set = sa.text("match_digest IS NOT NULL")
    op.create_index("guid_map_by_match", "guid_map", ["match_digest"], sqlite_where=is_set, postgresql_where=is_set)
