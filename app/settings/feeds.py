"""The settings of a sender's events and signatures. They stand at the top, or on a system."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ImportString, SecretStr

from app.api.access.credentials import check_webhook_secret
from app.api.access.signatures import SchemeName, Sender
from app.ingest.events.mapped import IngestHook
from app.records.options import Configuration, ServerURL


def _not_async(hook: Callable[..., object]) -> Callable[..., object]:
    if inspect.iscoroutinefunction(hook) or inspect.isasyncgenfunction(hook):
        raise ValueError("the hook is async, and would never run. Make it a plain function")
    return hook


class FeedKeys(Configuration):
    """An item of `events` is a mapping, or the name of one in `Mappings`."""

    events: list[str | dict[str, Any]] = []
    ingest_hook: Annotated[ImportString[IngestHook], AfterValidator(_not_async)] | None = None
    webhook_scheme: SchemeName = "standard"
    webhook_secret: SecretStr | Annotated[list[SecretStr], Field(min_length=1)] | None = None
    public_url: ServerURL | None = None

    def feed_keys(self) -> dict[str, Any]:
        """Those that were given here."""
        return {name: getattr(self, name) for name in self.model_fields_set & FeedKeys.model_fields.keys()}

    def sender(self) -> Sender | None:
        if self.webhook_secret is None:
            return None
        secrets = self.webhook_secret if isinstance(self.webhook_secret, list) else [self.webhook_secret]
        for secret in secrets:
            check_webhook_secret(secret, self.webhook_scheme)
        return Sender(self.webhook_scheme, secrets, self.public_url)
