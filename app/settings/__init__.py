"""The configuration."""

from app.errors import BadSetting
from app.settings.loading import load_settings, read_json_file
from app.settings.model import Settings

__all__ = ["BadSetting", "Settings", "load_settings", "read_json_file"]
