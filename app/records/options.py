"""Adapter options, under the names that configuration files use."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ImportString,
    SerializerFunctionWrapHandler,
    StringConstraints,
    model_serializer,
)
from pydantic.alias_generators import to_pascal

from app.records.holds import KnownCodes
from app.records.jsonio import Record

ENTITY_PATTERN = r"^[A-Za-z][A-Za-z0-9_]{0,63}$"
SYSTEM_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
DecimalSeparator = Literal[".", ","]

DEFAULT_SYSTEM = "default"
DEFAULT_SET_PREFIX = "INTG-DEF"
RETRY_CAP = 50
LONGEST_GUID = 400  # A PostgreSQL index entry can hold this many, at four bytes a character.

MarshalHook = Callable[[Record, Record], object]
EntityName = Annotated[str, StringConstraints(pattern=ENTITY_PATTERN)]
SystemName = Annotated[str, StringConstraints(pattern=SYSTEM_PATTERN)]

_ColumnName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

# meadow-integration's configuration files write `false` for "not set".
FalseIsUnset = BeforeValidator(lambda value: None if value is False else value)


def is_entity_name(name: str) -> bool:
    return re.fullmatch(ENTITY_PATTERN, name) is not None


def loose_name(name: str) -> str:
    """`Placed At`, `placed_at` and `PlacedAt` have one loose name."""
    return re.sub(r"[\s_-]", "", name).casefold()


def _usable_prefix(prefix: str | None) -> str | None:
    if prefix and ("~" in prefix or not prefix.isprintable()):
        raise ValueError("a prefix cannot hold '~' or a control character, which Meadow's filters cannot look up")
    return prefix


Prefix = Annotated[str | None, FalseIsUnset, AfterValidator(_usable_prefix)]


def _base_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or re.search(r"[\s?#]", url):
        raise ValueError("expected an address such as https://api.example.com/1.0/")
    if "@" in parts.netloc:
        raise ValueError("the address shows in messages, so give the login as UserID and Password")
    return url.rstrip("/") + "/"


ServerURL = Annotated[str, AfterValidator(_base_url)]


def _configuration_name(name: str) -> str:
    return to_pascal(name).replace("Guid", "GUID").replace("Url", "URL")


class Configuration(BaseModel):
    """A block of configuration: `GUIDMaxLength` in a file is `guid_max_length` in Python, which takes both."""

    model_config = ConfigDict(
        alias_generator=_configuration_name,
        validate_by_name=True,
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
    )


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("expected a zone such as Europe/Berlin or UTC") from None
    return name


def _adoptable(strategy: str) -> str:
    if strategy != "substring":
        raise ValueError(
            'only GUIDs that were cut by "substring" can be worked out again. Remove the key, and give the other rows '
            "to their keys with MatchFields or PUT guid-map"
        )
    return strategy


class _ValueOptions(Configuration):
    """How a value is read. `AdapterOptions` has these for all columns, and `Formats` for single ones."""

    on_overflow: Literal["truncate", "fail"] = "truncate"
    """With `fail`, a text that is too long fails its record."""
    on_blank: Literal["clear", "keep"] = "clear"
    """With `keep`, an empty cell leaves its column alone. A JSON null still clears it."""
    null_values: tuple[Annotated[str, StringConstraints(strip_whitespace=True)], ...] | None = None
    """The cells that mean null, such as `["NULL", "n/a"]`."""
    date_format: str | None = None
    """A `strptime` format such as `%d/%m/%Y`, or `unix`, `unix_ms` or `unix_us`. ISO 8601 still works."""
    time_zone: Annotated[str, AfterValidator(_known_zone)] | None = None
    """The zone of times without an offset, such as `Europe/Berlin`. They are then stored in UTC."""
    decimal_separator: DecimalSeparator = "."
    """With a comma, `1.250` is 1250, and `1.25` is held."""
    thousands_separator: Literal[",", ".", "'", " "] | None = None
    """A comma, point, apostrophe or blank between groups of three digits."""
    currency: Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^0-9]{1,16}$")] | None = None
    """The one that may stand beside an amount, such as `£` or `EUR`."""


class ColumnFormat(_ValueOptions):
    divide: Decimal | None = Field(default=None, ge=Decimal("1e-18"), le=10**18)

    @model_serializer(mode="wrap")
    def _as_given(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """What a column leaves out is the entity's, and not the default."""
        given = {*self.model_fields_set, *map(_configuration_name, self.model_fields_set)}
        return {name: value for name, value in serialize(self).items() if name in given}

    @property
    def decimal_mark(self) -> DecimalSeparator:
        """What separates thousands cannot separate the fraction too."""
        if self.thousands_separator == self.decimal_separator:
            return "," if self.decimal_separator == "." else "."
        return self.decimal_separator

    @property
    def states_separators(self) -> bool:
        return "decimal_separator" in self.model_fields_set or self.thousands_separator in (",", ".")


class ReferenceOption(Configuration):
    entity: EntityName
    column: str | None = None
    system: SystemName | None = None
    match_field: _ColumnName | None = None


class AdapterOptions(_ValueOptions):
    adapter_set_guid_marshal_prefix: Prefix = None
    """By default `INTG-DEF` for the system `default`, and for any other its name in capitals."""
    entity_guid_marshal_prefix: Prefix = None
    """By default `E-<Entity>`. Empty text means none."""
    original_guids: bool = Field(default=False, alias="OriginalGUIDs")
    """Makes GUIDs as meadow-integration's push does."""
    guid_max_length: int = Field(default=0, ge=0, le=LONGEST_GUID)
    """The longest GUID. 0 means the column's size."""
    allow_guid_truncation: bool = False
    """Adopts the rows whose GUIDs meadow-integration cut."""
    guid_truncation_strategy: Annotated[str, AfterValidator(_adoptable)] = Field(default="substring", exclude=True)
    """How it cut them. No other strategy is supported."""
    key_fields: tuple[Annotated[str, StringConstraints(min_length=1)], ...] = ()
    """The dotted paths of a composite key."""
    version_field: _ColumnName | None = None
    """The dotted path of the source's version."""
    references: dict[str, ReferenceOption] = {}
    """For a field, the parent's `Entity`, and optionally `Column`, `System` or `MatchField`."""
    match_fields: tuple[_ColumnName, ...] = Field(default=(), max_length=8)
    """Up to eight columns by which a new key finds a row that exists."""
    match_system: SystemName | None = None
    """A new key takes the row of the same key in that system."""
    on_no_match: Literal["create", "wait", "fail"] = "create"
    """What a record does if it matches no row: `create`, `wait` or `fail`."""
    writable_fields: tuple[_ColumnName, ...] | None = None
    """The only columns that are written to a row that exists."""
    on_missing_reference: Literal["wait", "omit", "fail"] = "wait"
    """What a record does without its parent: `wait`, `fail`, or `omit` the link."""
    date_fields: tuple[str, ...] = ()
    """Date columns that the schema shows as text."""
    formats: dict[_ColumnName, ColumnFormat] = {}
    """For a column, the options for its values."""
    strict: bool = False
    """Takes warnings for errors."""
    allow: KnownCodes = []
    """The codes that hold no record."""
    extra_fields: tuple[_ColumnName, ...] = ()
    """Fields that need no column, and so get no note."""
    perform_upserts: bool = True
    """When false, upserts are dropped as `skipped`."""
    perform_deletes: bool = True
    """When false, deletes are dropped as `skipped`."""
    max_delete_fraction: float | None = Field(default=None, ge=0, le=1)
    """A run's deletes are held if they exceed this share of the entity's rows, from 0 to 1."""
    keep_records: bool = True
    """Keeps the content of delivered records, which repair and revert need."""
    history_days: float = Field(default=30, ge=0, le=36_500)
    """How long writes are kept."""
    event_days: float = Field(default=7, ge=0, le=36_500)
    """How long events are kept. A system takes the least of its entities, and 0 without `KeepRecords`."""
    shared_with: tuple[SystemName, ...] = ()
    """The systems whose confined senders may address these rows by their GUID."""
    record_push_retry_threshold: Annotated[int, Field(ge=0), AfterValidator(lambda n: min(n, RETRY_CAP))] = 5
    """How often a request is tried again before the run fails, up to 50."""
    record_threshold_for_bulk_upsert: int = Field(default=1000, ge=0)
    """A run sends up to so many records of an entity singly, and more in batches."""
    bulk_upsert_batch_size: int = Field(default=100, ge=1)
    """The most records in a batch, which also stops at about 900 KB."""
    bulk_create: bool = False
    """Sends new rows by `POST <Entity>s`, which is faster, if the table has `Deleted`."""
    marshal_hook: ImportString[MarshalHook] | None = None
    """A hook `(source, marshaled)`, plain or async, that changes `marshaled` in place."""
    server_url: ServerURL | None = None
    """Another Meadow, which gets the system's login."""
    api_url_prefix: str = "/1.0/"
    """The path of Meadow's default URL."""

    def stated(self) -> dict[str, Any]:
        """Return the adapter options that were given here, and not left at their defaults."""
        given = {name: getattr(self, name) for name in AdapterOptions.model_fields if name in self.model_fields_set}
        return {name: value for name, value in given.items() if value is not None or not name.endswith("_prefix")}

    def format_of(self, column: str) -> ColumnFormat:
        given = {name: getattr(self, name) for name in self.model_fields_set & _ValueOptions.model_fields.keys()}
        for name, own in self.formats.items():
            if loose_name(name) == loose_name(column):
                given |= {option: getattr(own, option) for option in own.model_fields_set}
        return ColumnFormat.model_construct(**given)

    def overridden_by(self, nearer: "AdapterOptions") -> "AdapterOptions":
        return AdapterOptions(**{**self.stated(), **nearer.stated()})


class SystemOptions(AdapterOptions):
    entities: dict[EntityName, AdapterOptions] = {}

    def for_entity(self, entity: str) -> AdapterOptions:
        return self.overridden_by(self.entities.get(entity, AdapterOptions()))
