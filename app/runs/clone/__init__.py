"""Copies Meadow's tables into a SQL database."""

from app.runs.clone.config import CloneSettings
from app.runs.clone.run import clone
from app.runs.clone.walks import Mode

__all__ = ["CloneSettings", "Mode", "clone"]
