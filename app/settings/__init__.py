"""The configuration."""

from app.settings.loading import BadSetting, load_settings, read_json_file
from app.settings.model import Settings

__all__ = ["BadSetting", "Settings", "load_settings", "read_json_file"]
