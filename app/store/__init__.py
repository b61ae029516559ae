"""Our own database. Each function takes a connection, so that callers compose them into one transaction."""

from sqlalchemy import Connection

from app.store.database import Database
from app.store.errors import StoreUnavailable

__all__ = ["Connection", "Database", "StoreUnavailable"]
