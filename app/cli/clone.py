"""`meadow-bridge clone`."""

from app.cli import flags
from app.settings import load_settings


def clone(config: flags.Config = None) -> None:
    """Copy Meadow's tables into the configured destination."""
    load_settings(config).check_clone()
