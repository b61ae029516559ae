"""Our own database. Each function takes a connection, so that callers compose them into one transaction."""

from sqlalchemy import Connection

from app.store.engine.database import Database
from app.store.engine.errors import StoreUnavailable

__all__ = ["Connection", "Database", "StoreUnavailable"]
