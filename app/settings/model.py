"""Every setting, and the checks that span several."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ImportString,
    SecretStr,
    StringConstraints,
    model_validator,
)

from app.api.access.credentials import Access, ApiKey, check_webhook_secret, is_loopback
from app.api.access.signatures import Algorithm, SchemeName, Sender
from app.clone.config import CloneKeys, CloneSettings
from app.errors import BadSetting
from app.ingest.events.mapped import Feed, IngestHook
from app.jobs.schedule import AutoRun
from app.mapping import cascade
from app.mapping.errors import BadMapping
from app.meadow.config import MeadowSettings
from app.notify.receivers import NotifyRules, Receivers
from app.records.identity.guids import set_prefix
from app.records.limits import Limits
from app.records.options import DEFAULT_SYSTEM, AdapterOptions, Configuration, ServerURL, SystemName, SystemOptions
from app.settings.variables import expanded
from app.store.engine.database import database_url

_AutoRun = Annotated[
    AutoRun | None, BeforeValidator(lambda value: {"IntervalSeconds": 10} if value is True else value or None)
]
_Origin = Annotated[str, StringConstraints(pattern=r"^(\*|https?://[^/\s]+)$")]


def _supported(url: SecretStr) -> SecretStr:
    database_url(url.get_secret_value())
    return url


def _not_async(hook: Callable[..., object]) -> Callable[..., object]:
    if inspect.iscoroutinefunction(hook) or inspect.isasyncgenfunction(hook):
        raise ValueError("the hook is async, and would never run. Make it a plain function")
    return hook


class FeedKeys(Configuration):
    """These keys stand at the top or on a system. An item of `events` is a mapping, or a name in `Mappings`."""

    events: list[str | dict[str, Any]] = []
    """The mappings for events, each an object or a name in `Mappings`."""
    ingest_hook: Annotated[ImportString[IngestHook], AfterValidator(_not_async)] | None = None
    """A plain hook `(headers, event)` that returns the rows which an event stands for."""
    webhook_scheme: SchemeName = "standard"
    """How the sender signs."""
    webhook_secret: SecretStr | Annotated[list[SecretStr], Field(min_length=1)] | None = None
    """The secret as the sender shows it, or a list while you change it. At the top, it opens only `default`."""
    webhook_header: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$", to_lower=True)] | None = None
    """The header that has the token or the HMAC."""
    webhook_algorithm: Algorithm = "sha256"
    """The HMAC's hash."""
    public_url: ServerURL | None = None
    """The service's address as senders and operators call it."""

    def feed_keys(self) -> dict[str, Any]:
        """Return only the keys that this block states."""
        return {name: getattr(self, name) for name in self.model_fields_set & FeedKeys.model_fields.keys()}

    def sender(self) -> Sender | None:
        if self.webhook_secret is None:
            return None
        secrets = self.webhook_secret if isinstance(self.webhook_secret, list) else [self.webhook_secret]
        for secret in secrets:
            check_webhook_secret(secret, self.webhook_scheme)
        if self.webhook_scheme == "hmac" and not self.webhook_header:
            raise ValueError("the scheme hmac needs WebhookHeader, the header that has the signature")
        return Sender(self.webhook_scheme, secrets, self.public_url, self.webhook_header, self.webhook_algorithm)


class SystemSettings(SystemOptions, FeedKeys):
    auto_run: _AutoRun = None
    meadow: MeadowSettings | None = None
    notify: Receivers | None = None


class Settings(AdapterOptions, CloneKeys, FeedKeys):
    """The base classes hold only keys that a configuration file has at its top level."""

    database_url: Annotated[SecretStr, AfterValidator(_supported)] = SecretStr("sqlite:///meadow-bridge.db")
    """Our own database. It may be `postgresql://…`, with the extra `postgres`."""
    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int = Field(default=8000, ge=0, le=65535)
    """The port to listen on."""
    log_level: Annotated[
        Literal["DEBUG", "INFO", "WARNING", "ERROR"], BeforeValidator(lambda level: str(level).upper())
    ] = "INFO"
    """`DEBUG` adds successful GETs."""
    api_keys: list[ApiKey] = Field(default=[], alias="APIKeys")
    """Each has a `key` and a `role`, and optionally a `system` and a `name`."""
    allow_anonymous: bool = False
    """Listens beyond loopback without keys."""
    allowed_origins: list[_Origin] = []
    """The other sites whose pages may call the API."""
    retention_days: float = Field(default=30, gt=0)
    """How long ended runs and their problems are kept."""
    limits: Limits = Limits()
    """See below."""
    auto_run: _AutoRun = None
    """See below."""
    notify: Receivers = []
    """The receivers of notifications."""
    stalled_seconds: float = Field(default=900, gt=0)
    """After so long without progress, a system counts as stalled."""
    meadow: MeadowSettings = MeadowSettings()
    """See below."""
    systems: dict[SystemName, SystemSettings] = {}
    """The systems besides `default`, by name."""
    mappings: dict[str, dict[str, Any]] = {}
    """By name, each a mapping or its path beside this file."""
    before_mapping_hook: ImportString[cascade.Hook] | None = None
    """A hook `(mapping)` that changes a mapping before the implicit one is added to it."""
    after_mapping_hook: ImportString[cascade.Hook] | None = None
    """The same, afterwards."""

    @property
    def system_names(self) -> list[str]:
        return list(dict.fromkeys([DEFAULT_SYSTEM, *self.systems]))

    @property
    def access(self) -> Access:
        senders = {name: sender for name in self.system_names if (sender := self.feed_of(name).sender())}
        return Access(self.api_keys, self.allow_anonymous, self.allowed_origins, senders)

    @property
    def clone(self) -> CloneSettings:
        given = {name: getattr(self, name) for name in self.model_fields_set & CloneKeys.model_fields.keys()}
        return CloneSettings.model_construct(database_url=self.database_url, **given)

    def check_host(self) -> None:
        if self.access.is_local_only and not is_loopback(self.host):
            remedy = "Set BRIDGE_API_KEYS, or BRIDGE_ALLOW_ANONYMOUS=true if something else guards it."
            raise BadSetting(f"Without API keys the service listens on loopback only, not on {self.host}. {remedy}")

    def system_options(self, name: str) -> SystemOptions:
        """A system inherits the top-level options, but the prefix there belongs to the default system alone."""
        system, inherited = self.systems.get(name, SystemSettings()), self.stated()
        if name != DEFAULT_SYSTEM:
            inherited["adapter_set_guid_marshal_prefix"] = name.upper()
        if system.meadow and system.meadow.server_url:
            inherited["server_url"] = system.meadow.server_url
        return SystemOptions(**{**inherited, **system.stated()}, entities=system.entities)

    def feed_of(self, name: str) -> FeedKeys:
        """A system inherits the top-level keys, but the secret there opens the default system alone."""
        inherited: dict[str, Any] = self.feed_keys() | ({} if name == DEFAULT_SYSTEM else {"webhook_secret": None})
        return FeedKeys.model_construct(**(inherited | self.systems.get(name, SystemSettings()).feed_keys()))

    def feeds(self) -> dict[str, Feed]:
        """Only a system with `Events` has a feed."""
        given = {name: self.feed_of(name) for name in self.system_names}
        return {
            name: Feed([self._event_mapping(name, *pair) for pair in enumerate(keys.events)], keys.ingest_hook)
            for name, keys in given.items()
            if keys.events
        }

    def _event_mapping(self, system: str, index: int, given: str | dict[str, Any]) -> cascade.Mapping:
        try:
            if isinstance(given, str) and given not in self.mappings:
                raise BadMapping(f"there is no mapping {given!r} in Mappings")
            explicit = self.mappings[given] if isinstance(given, str) else given
            # An event's shape varies, so nothing is taken from the first one's fields, as it is from a file's.
            if not (explicit.keys() >= {"Entity", "GUIDTemplate"} and explicit.keys() & {"Mappings", "DeleteWhen"}):
                raise BadMapping("a mapping of events needs Entity, GUIDTemplate, and Mappings or DeleteWhen")
            return self.compile_mapping({"Mappings": {}} | explicit)
        except BadMapping as bad:
            raise ValueError(f"Systems.{system}.Events.{index}: {bad}") from None

    def _check_sender(self, name: str) -> None:
        keys, own = self.feed_of(name), self.systems.get(name, SystemSettings())
        try:
            sender = keys.sender()
        except ValueError as bad:
            raise ValueError(f"Systems.{name}.WebhookSecret: {bad}") from None
        if sender is None and own.webhook_scheme != "standard":
            raise ValueError(f"Systems.{name}.WebhookScheme needs a WebhookSecret, or no signature would be checked")
        if own.ingest_hook and not keys.events:
            raise ValueError(f"Systems.{name}.IngestHook needs Events, the mappings for the rows that it gives")

    def own_meadow(self, name: str) -> MeadowSettings | None:
        """A system without a `Meadow` block of its own gets None."""
        if (own := self.systems.get(name, SystemSettings()).meadow) is None:
            return None
        main_url, options = self.server_url or self.meadow.server_url, self.system_options(name)
        urls = {block.server_url or main_url for block in (options, *map(options.for_entity, options.entities))}
        return self.meadow.overridden_by(own, same_server=urls == {main_url})

    def auto_run_of(self, name: str) -> AutoRun | None:
        system = self.systems.get(name)
        return system.auto_run if system and "auto_run" in system.model_fields_set else self.auto_run

    def notify_rules(self) -> dict[str, NotifyRules]:
        """Only a system with a receiver has rules. Its own list stands in place of the one at the top."""
        rules = {}
        for name in self.system_names:
            own, auto_run = self.systems.get(name, SystemSettings()).notify, self.auto_run_of(name)
            if receivers := self.notify if own is None else own:
                interval = auto_run.interval_seconds if auto_run else None
                rules[name] = NotifyRules(receivers, self.stalled_seconds, interval, self.feed_of(name).public_url)
        return rules

    def compile_mapping(self, explicit: object, user: Mapping[str, object] | None = None) -> cascade.Mapping:
        return cascade.compile_mapping(explicit, user, before=self.before_mapping_hook, after=self.after_mapping_hook)

    @model_validator(mode="before")
    @classmethod
    def _with_variables(cls, given: object) -> object:
        return expanded(given)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        holders: dict[str, str] = {}
        for name in self.system_names:
            system = self.system_options(name)
            self._check_sender(name)
            for options in (system, *map(system.for_entity, system.entities)):
                prefix = set_prefix(options)
                if (holder := holders.setdefault(prefix.casefold(), name)) != name:
                    raise ValueError(f"AdapterSetGUIDMarshalPrefix: {holder} and {name} may not share {prefix!r}")
                if unknown := set(options.shared_with) - set(self.system_names):
                    raise ValueError(f"SharedWith: there is no system {min(unknown)}")
                for block in (options, *options.formats.values()):
                    if block.thousands_separator == block.decimal_separator == ",":
                        raise ValueError("ThousandsSeparator and DecimalSeparator are both a comma")
                if options.match_system not in (None, *self.system_names):
                    raise ValueError(f"MatchSystem: there is no system {options.match_system}")
                for field, reference in options.references.items():
                    if reference.system not in (None, *self.system_names):
                        raise ValueError(f"References.{field}.System: there is no system {reference.system}")
        if any(key.system not in (None, *self.system_names) for key in self.api_keys):
            raise ValueError(f"APIKeys: a key's system must be one of {', '.join(self.system_names)}")
        if len({key.key.get_secret_value() for key in self.api_keys}) < len(self.api_keys):
            raise ValueError("APIKeys: a key is listed twice")
        if "*" in self.allowed_origins and not self.api_keys:
            raise ValueError('AllowedOrigins: "*" needs APIKeys, or any web page could drive the service')
        for name, explicit in self.mappings.items():
            try:
                self.compile_mapping(explicit)
            except BadMapping as bad:
                raise ValueError(f"Mappings.{name}: {bad}") from None
        self.feeds()
        return self
