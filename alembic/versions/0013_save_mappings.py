"""An admin can save a mapping under a name."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

_BYTEWISE = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "saved_mappings",
        sa.Column("system", _BYTEWISE, primary_key=True),
        sa.Column("name", _BYTEWISE, primary_key=True),
        sa.Column("mapping", sa.Text(), nullable=False),
    )
