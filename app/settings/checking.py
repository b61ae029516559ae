"""Holds the names in the configuration and its mappings against Meadow's schemas."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, field

from app.errors import RunFailure
from app.mapping import cascade
from app.meadow.errors import MeadowFailure
from app.meadow.schemas import fetch_schema
from app.meadow.servers import MeadowServers
from app.meadow.session import MeadowSession
from app.records.options import AdapterOptions, SystemOptions
from app.records.problems import BadRecord
from app.records.schema import Schema
from app.settings import name_checks
from app.settings.model import Settings
from app.telemetry.meter import Meter


@dataclass(frozen=True)
class Finding:
    """`place` is in the configuration, such as Systems.crm.Entities.Customer."""

    place: str
    code: str
    detail: str


@dataclass
class Report:
    """`schemas` counts those that were read, and `mappings` those that were held against them."""

    findings: list[Finding] = field(default_factory=list)
    schemas: int = 0
    mappings: int = 0


async def check_against_meadow(settings: Settings, more_mappings: Mapping[str, cascade.Mapping]) -> Report:
    async with AsyncExitStack() as stack:
        servers = {
            name: await stack.enter_async_context(
                aclosing(MeadowServers(settings.own_meadow(name) or settings.meadow, Meter()))
            )
            for name in settings.system_names
        }
        return await _Check(settings, servers).report(more_mappings)


def _without_repeats(findings: list[Finding]) -> list[Finding]:
    """A server that does not answer is reported once, at the first place that met it."""
    first = {finding.detail: finding for finding in reversed(findings) if finding.code == "meadow_failure"}
    return [finding for finding in dict.fromkeys(findings) if first.get(finding.detail, finding) == finding]


class _Check:
    def __init__(self, settings: Settings, servers: Mapping[str, MeadowServers]) -> None:
        self._settings, self._servers = settings, servers
        self._systems: dict[str, SystemOptions] = {name: settings.system_options(name) for name in servers}
        self._schemas: dict[tuple[str, str], Schema] = {}

    async def report(self, more_mappings: Mapping[str, cascade.Mapping]) -> Report:
        report, feeds = Report(list(self._clone_findings())), self._settings.feeds()
        for system in self._systems:
            report.findings += await self._system_findings(system)
            for index, mapping in enumerate(feeds[system].mappings if system in feeds else ()):
                report.findings += await self._mapping_findings(f"Systems.{system}.Events.{index}", system, mapping)
                report.mappings += 1
        configured = self._settings.mappings.items()
        named = {f"Mappings.{name}": self._settings.compile_mapping(explicit) for name, explicit in configured}
        for place, mapping in (named | dict(more_mappings)).items():
            # Any system may use it, so it is judged by the one that it fits best.
            by_system = [await self._mapping_findings(place, name, mapping) for name in self._in_use()]
            report.findings += sorted(by_system, key=len)[0]
            report.mappings += 1
        report.findings = _without_repeats(report.findings)
        report.schemas = len(self._schemas)
        return report

    def _in_use(self) -> list[str]:
        """The default system always exists. Beside others, and with no server named for it, it has no Meadow."""
        has_server = self._settings.server_url or self._settings.meadow.server_url
        return list(self._systems if has_server or not self._settings.systems else self._settings.systems)

    def _clone_findings(self) -> Iterator[Finding]:
        try:
            if self._settings.destination:
                self._settings.clone.check_clone()
        except RunFailure as failure:
            yield Finding("Destination", "not_configured", str(failure))

    async def _system_findings(self, system: str) -> list[Finding]:
        options, place = self._systems[system], f"Systems.{system}"
        if system not in self._in_use():
            return []
        try:
            await self._session(system, options).read("Entity/Schema")
        except MeadowFailure as failure:
            return [Finding(place, "meadow_failure", str(failure))]
        found = await self._reference_findings(place, system, options)
        for entity, own in options.entities.items():
            found += await self._entity_findings(f"{place}.Entities.{entity}", system, entity, own)
        if self._settings.destination and system == self._in_use()[0]:
            sync = self._settings.clone.sync_options()
            for entity in (*(sync.sync_entity_list or ()), *(sync.sync_entity_options or ())):
                found += await self._parent_findings("Sync", system, entity, None)
        return found

    async def _entity_findings(self, place: str, system: str, entity: str, own: AdapterOptions) -> list[Finding]:
        if isinstance(schema := await self._schema(place, system, entity), Finding):
            return [schema]
        faults = name_checks.in_options(schema, self._systems[system].for_entity(entity), own, system)
        return [Finding(place, *fault) for fault in faults] + await self._reference_findings(place, system, own)

    async def _reference_findings(self, place: str, system: str, options: AdapterOptions) -> list[Finding]:
        found = []
        for name, reference in options.references.items():
            found += await self._parent_findings(
                f"{place}.References.{name}", reference.system or system, reference.entity, reference.match_field
            )
        return found

    async def _parent_findings(self, place: str, system: str, entity: str, match_field: str | None) -> list[Finding]:
        if isinstance(schema := await self._schema(place, system, entity), Finding):
            return [schema]
        return [Finding(place, *fault) for fault in name_checks.in_match_field(schema, match_field)]

    async def _mapping_findings(self, place: str, system: str, given: cascade.Mapping) -> Sequence[Finding]:
        if given.entity is None:  # The request names the entity.
            return []
        if isinstance(schema := await self._schema(place, system, given.entity), Finding):
            return [schema]
        rules, _ = given.resolve("", given.entity, ())
        names = [rules.guid_name, *(str(rule.path[0]) for rule in rules.fields)]
        faults, references = name_checks.in_fields(schema, self._systems[system].for_entity(given.entity), names)
        found = [Finding(place, *fault) for fault in faults]
        for parent in references:
            found += await self._parent_findings(
                f"{place}.{parent.field}", parent.system or system, parent.entity, None
            )
        return found

    async def _schema(self, place: str, system: str, entity: str) -> Schema | Finding:
        options = self._systems[system].for_entity(entity)
        session = self._session(system, options)
        try:
            schema = self._schemas[session.url, entity] = await fetch_schema(session, entity, options.date_fields)
        except BadRecord as bad:
            return Finding(place, bad.problem.code, bad.problem.detail)
        except MeadowFailure as failure:
            return Finding(place, "meadow_failure", str(failure))
        return schema

    def _session(self, system: str, options: AdapterOptions) -> MeadowSession:
        return MeadowSession.without_retries(self._servers[system].client(options))
