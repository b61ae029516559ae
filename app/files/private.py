"""Files that hold records are for their owner alone."""

from contextlib import suppress
from pathlib import Path

OWNER_ONLY = 0o600


def create_private(path: Path) -> None:
    """A file that exists is left as it is. SQLite gives a database's log the permissions of the database."""
    with suppress(FileExistsError):
        path.resolve().touch(OWNER_ONLY, exist_ok=False)
