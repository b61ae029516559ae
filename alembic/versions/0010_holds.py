"""Any record can be held, with its doubts in its origin. Snapshots remember how they end."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_HELD = {"code": "deletes_held", "detail": "So many rows would be deleted that this one waits for consent."}
_REASON = _HELD | {"how_to_allow": "If it is right, run with allow_deletes."}


def upgrade() -> None:
    op.create_index(
        "buffer_held",
        "buffer",
        ["held", "entity_id", "problem_code"],
        sqlite_where=sa.text("held = 1"),
        postgresql_where=sa.text("held"),
    )
    op.add_column("entities", sa.Column("snapshot_ends", sa.Text(), nullable=False, server_default="[]"))
    op.add_column("snapshots", sa.Column("ending", sa.Text()))
    op.add_column("snapshot_keys", sa.Column("row_hashes", sa.Text()))
    # Until now only deletes were held, and by the flag alone.
    hold = sa.text("UPDATE buffer SET origin = :origin, problem = :problem, problem_code = 'deletes_held' WHERE held")
    op.execute(hold.bindparams(origin=json.dumps({"warnings": [_HELD]}), problem=json.dumps(_REASON)))
