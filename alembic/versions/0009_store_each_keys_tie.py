"""Store how each key came by its row."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    # A key whose history does not show that it created its row counts as having adopted it.
    op.add_column("guid_map", sa.Column("tie", sa.Text(), nullable=False, server_default="adopted"))
    op.execute("UPDATE guid_map SET tie = 'addressed' WHERE substr(key, 1, 6) = '_GUID:'")
    op.execute("UPDATE guid_map SET tie = 'created' WHERE is_new AND tie = 'adopted'")
    # This stays a statement of its own, since under an OR, PostgreSQL would scan the history once for each key.
    op.execute("UPDATE guid_map SET tie = 'created' WHERE slot IN (SELECT slot FROM history WHERE outcome = 'created')")
    op.execute("UPDATE guid_map SET tie = 'matched' WHERE matched_by IS NOT NULL")
    op.execute("UPDATE guid_map SET tie = 'bound' WHERE matched_by = 'guid-map'")
    # Migration 0002 set this flag only for addresses that were still buffered.
    op.execute(
        "UPDATE entities SET has_addresses = true "
        "WHERE id IN (SELECT entity_id FROM guid_map WHERE substr(key, 1, 6) = '_GUID:')"
    )
