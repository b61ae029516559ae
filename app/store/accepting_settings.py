"""Which settings the service accepts each system's records under, so that no process writes them with others."""

from collections.abc import Mapping

from sqlalchemy import Connection, bindparam, select

from app.store.engine import bulk
from app.store.tables import accepting_settings

_DIGEST = select(accepting_settings.c.digest).where(accepting_settings.c.system == bindparam("system"))


def save(connection: Connection, digests: Mapping[str, str]) -> None:
    bulk.upsert(connection, accepting_settings, ("system", "digest"), sorted(digests.items()), replace=("digest",))


def differ_from(connection: Connection, system: str, digest: str) -> bool:
    return connection.scalar(_DIGEST, {"system": system}) not in (None, digest)
