"""Brings a database up to date."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from app.store.engine.database import Database
from app.store.engine.errors import StoreUnavailable

_PACKAGED = Path(__file__).with_name("migrations")
_IN_CHECKOUT = Path(__file__).parents[3] / "alembic"


def migrate(database: Database) -> None:
    """Replicas that start together take turns, and the later ones find nothing left to do."""
    config = Config()
    config.set_main_option("script_location", str(_PACKAGED if _PACKAGED.is_dir() else _IN_CHECKOUT).replace("%", "%%"))
    with database.writing("(migrations)") as connection:
        config.attributes["connection"] = connection
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise StoreUnavailable(f"The database seems to belong to a later release: {error}") from None
