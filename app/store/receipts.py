"""First answers to requests that carried an idempotency key."""

from typing import NamedTuple

from sqlalchemy import Connection, delete, select, update

from app.records.jsonio import decode, to_text
from app.store.engine import bulk
from app.store.engine.clock import now
from app.store.tables import receipts, slot, slots_of


class Receipt(NamedTuple):
    fingerprint: str
    reply: str


def find(connection: Connection, system: str, key: str) -> Receipt | None:
    row = connection.execute(select(receipts).where(receipts.c.slot == slot(system, key))).first()
    return Receipt(row.fingerprint, row.reply) if row and row.expires_at > now(connection) else None


def save(connection: Connection, system: str, key: str, receipt: Receipt, seconds: float) -> None:
    names, row = (*Receipt._fields, "expires_at"), (slot(system, key), *receipt, now(connection) + seconds)
    bulk.upsert(connection, receipts, ("slot", *names), [row], replace=names)


def replace_reply(connection: Connection, system: str, key: str, reply: str) -> None:
    connection.execute(update(receipts).where(receipts.c.slot == slot(system, key)).values(reply=reply))


def replace_details(connection: Connection, system: str, entity: str, detail: str) -> None:
    """Rejections, warnings and results can quote a value. Replace those of that entity, or of a whole event."""
    replies = select(receipts.c.slot, receipts.c.reply).where(slots_of(receipts, system))
    for at, text in connection.execute(replies.where(receipts.c.reply.contains('"detail"'))).all():
        reply = decode(text)
        for problem in (*reply.get("rejected", ()), *reply.get("warnings", ())):
            if problem["entity"] in (entity, ""):
                problem["detail"] = detail
        for result in reply.get("results", ()):
            if result["problem"] and result["entity"] == entity:
                result["problem"]["detail"] = detail
        connection.execute(update(receipts).where(receipts.c.slot == at).values(reply=to_text(reply)))


def prune(connection: Connection, limit: int) -> int:
    expired = receipts.c.expires_at <= now(connection)
    oldest = select(receipts.c.slot).where(expired).order_by(receipts.c.expires_at).limit(limit)
    unlocked = oldest.with_for_update(skip_locked=True)
    slots = list(connection.scalars(unlocked))
    return connection.execute(delete(receipts).where(receipts.c.slot.in_(slots))).rowcount if slots else 0
