"""The configuration."""

from app.settings.loading import load_settings
from app.settings.model import Settings

__all__ = ["Settings", "load_settings"]
