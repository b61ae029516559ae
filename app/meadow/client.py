"""One request to one Meadow server, within its limits and logged in."""

import asyncio
import inspect
import re
import time
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
import msgspec
from aiolimiter import AsyncLimiter

from app.meadow.config import DEFAULT_ORIGIN, MeadowSettings
from app.meadow.errors import MeadowFailure, TryAgain
from app.meadow.lifeline import Lifeline
from app.records.jsonio import decode, encode
from app.records.options import AdapterOptions
from app.records.problems import storable
from app.telemetry.meter import MEADOW_SECONDS, Meter

_LONGEST_PAUSE = 300
_KEEP_ALIVE = 2  # Node closes an idle connection after 5 s, and a request that meets the close has an unknown outcome.
_SQL = re.compile(r"(\b(SELECT|INSERT INTO|UPDATE|DELETE FROM)\s|\bnear ').*", re.DOTALL)
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)


@dataclass(frozen=True, slots=True)
class Reply:
    """`body` is None unless it was JSON. `cause` and `code` are what an error reply says, made fit to show."""

    status: int
    body: Any
    date: str | None
    cause: str = ""
    code: str = ""

    @property
    def ok(self) -> bool:
        return self.status < 300

    def __str__(self) -> str:
        return f"HTTP {self.status}" + (f" ({said})" if (said := self.cause or self.code) else "")


class MeadowClient:
    def __init__(self, url: str, settings: MeadowSettings, meter: Meter) -> None:
        self.url, self.settings, self.meter = url, settings, meter
        headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
        if settings.token:
            headers["Authorization"] = f"Bearer {settings.token.get_secret_value()}"
        self._http = httpx.AsyncClient(
            headers={"Accept": "application/json", **headers},
            timeout=None,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=_KEEP_ALIVE),
        )
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._rate = AsyncLimiter(1, 1 / settings.requests_per_second) if settings.requests_per_second else None
        self._paused_until = 0.0
        self._last_was_answered = False
        self._login_turn = asyncio.Lock()
        self._logins = 0
        self._needs_login = bool(settings.user_id)

    @property
    def is_busy(self) -> bool:
        """Every slot is taken, by requests to a server that answered the last one to end."""
        return self._slots.locked() and self._last_was_answered

    async def aclose(self) -> None:
        await self._http.aclose()

    async def request(self, method: str, path: str, lifeline: Lifeline, body: object = None) -> Reply:
        content = None if body is None else encode(body)
        async with self._slots:
            for _ in range(2):
                if self._needs_login:
                    await self._log_in(lifeline)
                reply, logins = await self._exchange(method, path, content, lifeline)
                if reply.status != 401:
                    return reply
                if not self.settings.user_id:
                    raise MeadowFailure(f"Meadow at {self.url} answered {reply}. Set a login or a valid token.")
                if logins == self._logins:  # Otherwise another request has renewed the login already.
                    self._needs_login = True
        raise TryAgain(f"Meadow at {self.url} answered {reply} right after a login.")

    async def _log_in(self, lifeline: Lifeline) -> None:
        async with self._login_turn:
            if not self._needs_login:
                return
            password = self.settings.password.get_secret_value() if self.settings.password else ""
            self._http.cookies.clear()
            credentials = encode({"UserName": self.settings.user_id, "Password": password})
            reply, _ = await self._exchange("POST", "Authenticate", credentials, lifeline)
            said = reply.body if isinstance(reply.body, dict) else {}
            if reply.status >= 500 and "LoggedIn" not in said:
                raise TryAgain(f"Meadow at {self.url} answered the login with {reply}.")
            if not reply.ok or not said.get("LoggedIn", "SessionID" in said):  # A refusal comes as a 200 too.
                cause = reply.cause or str(reply)
                failure = MeadowFailure(
                    f"Meadow at {self.url} refused the login ({cause}). Check the user and password."
                )
                lifeline.cut(failure)  # Or every request in flight would try the wrong password too.
                raise failure
            if "SessionID" in said and all(cookie.name != "UserSession" for cookie in self._http.cookies.jar):
                self._http.cookies.set("UserSession", str(said["SessionID"]))
            self._logins += 1
            self._needs_login = False

    async def _exchange(self, method: str, path: str, content: bytes | None, lifeline: Lifeline) -> tuple[Reply, int]:
        await self._wait_for_turn(lifeline)
        logins = self._logins
        request = httpx.Request(method, self.url + path, content=content, headers=self._http.headers)
        if content:
            request.headers["Content-Type"] = "application/json"
        if self._http.cookies:
            self._http.cookies.set_cookie_header(request)
        if self.settings.session_token:
            request.url = request.url.copy_merge_params(
                {"SessionToken": self.settings.session_token.get_secret_value()}
            )
        await self._prepare(request)
        started, response = time.monotonic(), None
        try:
            async with asyncio.timeout(self.settings.request_timeout / 1000):
                response = await self._http.send(request)
        except TimeoutError:
            detail = f"Meadow at {self.url} did not answer within {self.settings.request_timeout:,} ms."
            raise TryAgain(detail, uncertain=True) from None
        except _NOT_SENT as error:
            raise TryAgain(f"Cannot reach Meadow at {self.url} ({self._shown(error)}). Check its URL.") from None
        except httpx.HTTPError as error:
            raise TryAgain(
                f"The connection to Meadow at {self.url} broke ({type(error).__name__}).", uncertain=True
            ) from None
        finally:
            self._last_was_answered = response is not None
            self.meter.add(MEADOW_SECONDS.observed(time.monotonic() - started, method))
        del response.stream  # It refers back to the response, which would keep both bodies until a garbage collection.
        return self._reply(response), logins

    async def _wait_for_turn(self, lifeline: Lifeline) -> None:
        while True:
            await lifeline.check()
            pause = self._paused_until - time.monotonic()
            if pause > _LONGEST_PAUSE:
                raise MeadowFailure(f"Meadow at {self.url} asked for no requests in the next {pause:,.0f} s.")
            if pause > 0:
                await lifeline.sleep(pause)
            if self._rate:
                await self._rate.acquire()
                await lifeline.check()
            if self._paused_until <= time.monotonic():
                return

    async def _prepare(self, request: httpx.Request) -> None:
        if self.settings.prepare_request is None:
            return
        try:
            if inspect.isawaitable(prepared := self.settings.prepare_request(request)):
                await prepared
        except Exception as error:
            raise MeadowFailure(f"The PrepareRequest hook raised {type(error).__name__}.") from None

    def _reply(self, response: httpx.Response) -> Reply:
        status = response.status_code
        if status >= 400 and "Retry-After" in response.headers:
            self._paused_until = max(self._paused_until, time.monotonic() + _seconds(response.headers["Retry-After"]))
        if status in (408, 429, 503):
            raise TryAgain(f"Meadow at {self.url} answered HTTP {status}.")
        if status > 500:  # A proxy gave up, and Meadow may not have.
            raise TryAgain(f"Meadow at {self.url} answered HTTP {status}.", uncertain=True)
        if 300 <= status < 400:
            raise MeadowFailure(f"{self.url} answered with a redirect (HTTP {status}). Give Meadow's final URL.")
        try:
            body = decode(response.content)
        except (msgspec.DecodeError, UnicodeDecodeError):
            body = None
        date = response.headers.get("Date")
        if not isinstance(body, dict) or (status < 300 and (not body.get("Error") or any(map(_is_guid, body)))):
            return Reply(status, body, date)
        if status < 300:  # A server can be set to send its errors as 200.
            stated = body.get("StatusCode")
            status = stated if isinstance(stated, int) and stated >= 400 else 500
        error = body.get("Error")
        cause = (error.get("message") or error.get("Message")) if isinstance(error, dict) else error
        return Reply(status, body, date, self._shown(cause or ""), self._shown(body.get("Code") or ""))

    def _shown(self, message: object) -> str:
        """One short line of a message, with no stack, SQL or secret."""
        text = str(message)
        for secret in (*self.settings.secrets, *(cookie.value for cookie in self._http.cookies.jar)):
            if secret and len(secret) >= 4:
                text = text.replace(secret, "***")
        return storable(_SQL.sub("", text.partition("\n")[0]).strip()[:300])


class MeadowServers:
    """A client for each server, shared by all runs so that they share its limits and its login."""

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


def _is_guid(name: str) -> bool:
    return name.startswith("GUID")


def _seconds(retry_after: str) -> float:
    try:
        return (
            int(retry_after)
            if retry_after.isdecimal()
            else parsedate_to_datetime(retry_after).timestamp() - time.time()
        )
    except ValueError:
        return 0
