"""The status page: static files that call the JSON API like any other client."""

from app.dashboard.routes import router

__all__ = ["router"]
