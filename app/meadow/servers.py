"""Which server an entity's options name."""

from app.meadow.config import DEFAULT_ORIGIN, MeadowSettings
from app.meadow.transport.client import MeadowClient
from app.records.options import AdapterOptions
from app.telemetry.meter import Meter


class MeadowServers:
    """Each server has one client, so that all runs share its limits and its login."""

    def __init__(self, settings: MeadowSettings, meter: Meter) -> None:
        self.settings = settings
        self._meter = meter
        self._clients: dict[str, MeadowClient] = {}

    def url(self, options: AdapterOptions) -> str:
        default = f"{DEFAULT_ORIGIN}/{options.api_url_prefix.strip('/')}".rstrip("/") + "/"
        return options.server_url or self.settings.server_url or default

    def client(self, options: AdapterOptions) -> MeadowClient:
        url = self.url(options)
        if url not in self._clients:
            self._clients[url] = MeadowClient(url, self.settings, self._meter)
        return self._clients[url]

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.aclose()
