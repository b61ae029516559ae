"""Keep with a buffered record the row that it came from, and the warnings that reading it gave."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("buffer", sa.Column("origin", sa.Text()))
