"""Note holds and sends on each record, and restores on each key; store a repeated problem once; rename five columns."""

import json
import re
from itertools import groupby

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_BYTEWISE = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_MAY_BE_ROUNDED = re.compile(r"[0-9][0-9.]{14}|e[+-][0-9]")
_PAGE = 2000
_RENAMED = (
    ("buffer", "version", "sequence"),
    ("entities", "last_version", "last_sequence"),
    ("guid_map", "fold", "collation_key"),
    ("guid_map", "source", "repeat_digest"),
    ("run_entities", "horizon", "high_water_mark"),
)


def upgrade() -> None:
    _buffer()
    _rounded_keys()
    _entities()
    _problems()
    for table, old, new in _RENAMED:
        op.execute(f"ALTER TABLE {table} RENAME COLUMN {old} TO {new}")
    op.add_column("guid_map", _flag("restoring"))
    op.execute("UPDATE guid_map SET restoring = true WHERE deleted AND in_flight IS NOT NULL")
    op.add_column("runs", sa.Column("kind", sa.Text(), nullable=False, server_default="integrate"))
    for kind in ("reconcile", "clone"):
        op.execute(
            sa.text("UPDATE runs SET kind = :kind WHERE request LIKE :start").bindparams(
                kind=kind, start=f'{{"kind":"{kind}"%'
            )
        )


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())


def _pages(table: str, columns: str, condition: str = "true"):
    query = sa.text(
        f"SELECT slot, {columns} FROM {table} WHERE slot > :after AND {condition} ORDER BY slot LIMIT {_PAGE}"
    )
    after = ""
    while rows := op.get_bind().execute(query, {"after": after}).all():
        yield rows
        after = rows[-1].slot


def _buffer() -> None:
    op.add_column("buffer", sa.Column("problem_code", sa.Text()))
    op.add_column("buffer", sa.Column("problem_field", sa.Text()))
    op.add_column("buffer", _flag("held"))
    op.add_column("buffer", _flag("sent"))
    op.add_column("buffer", sa.Column("inherited", sa.Integer(), nullable=False, server_default="0"))
    describe = sa.text("UPDATE buffer SET problem_code = :code, problem_field = :field WHERE slot = :slot")
    for rows in _pages("buffer", "problem", "problem IS NOT NULL"):
        op.get_bind().execute(describe, [{"slot": row.slot, **_cause(json.loads(row.problem))} for row in rows])
    op.execute(
        "UPDATE buffer SET held = true WHERE is_delete "
        "AND (problem_code = 'deletes_held' OR entity_id IN (SELECT id FROM entities WHERE deletes_held))"
    )
    op.execute("UPDATE buffer SET sent = true WHERE slot IN (SELECT slot FROM guid_map WHERE in_flight IS NOT NULL)")


def _cause(problem: dict[str, str]) -> dict[str, str | None]:
    return {"code": problem["code"], "field": problem["field"] and problem["field"].replace("\0", "\\x00")}


def _rounded_keys() -> None:
    op.create_table("rounded_keys", sa.Column("slot", _BYTEWISE, primary_key=True))
    note = sa.text("INSERT INTO rounded_keys VALUES (:slot) ON CONFLICT DO NOTHING")
    for table in ("guid_map", "buffer"):
        for rows in _pages(table, "key"):
            if found := [{"slot": row.slot} for row in rows if _MAY_BE_ROUNDED.search(row.key)]:
                op.get_bind().execute(note, found)


def _entities() -> None:
    with op.batch_alter_table("entities") as entities:
        entities.drop_column("deletes_held")
        entities.add_column(_flag("has_addresses"))
    op.execute(
        "UPDATE entities SET has_addresses = true "
        "WHERE id IN (SELECT entity_id FROM buffer WHERE substr(key, 1, 6) = '_GUID' || ':')"
    )


def _problems() -> None:
    op.add_column("problems", sa.Column("digest", _BYTEWISE))
    op.create_index("problems_by_digest", "problems", ["digest"])
    ranges = op.create_table(
        "problem_ranges",
        sa.Column("run_id", _BYTEWISE, sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("first_id", sa.BigInteger(), primary_key=True),
        sa.Column("last_id", sa.BigInteger(), primary_key=True),
    )
    connection = op.get_bind()
    for run_id in connection.scalars(sa.text("SELECT id FROM runs")).all():
        ids = connection.scalars(sa.text("SELECT id FROM problems WHERE run_id = :run ORDER BY id"), {"run": run_id})
        stretches = ([one for _, one in group] for _, group in groupby(enumerate(ids), lambda at: at[1] - at[0]))
        if rows := [{"run_id": run_id, "first_id": one[0], "last_id": one[-1]} for one in stretches]:
            op.bulk_insert(ranges, rows)
