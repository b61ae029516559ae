"""One request to one Meadow server, within its limits and logged in."""

import asyncio
import inspect
import math
import ssl
import time
from collections.abc import Awaitable, Callable

import httpx
from aiolimiter import AsyncLimiter

from app.meadow.cancellation import Cancellation
from app.meadow.config import MeadowSettings
from app.meadow.errors import MeadowFailure, TryAgain
from app.meadow.host_zone import HostZone
from app.meadow.transport.connections import Connections
from app.meadow.transport.environment import proxy_variables
from app.meadow.transport.replies import Reply, read_reply, seconds_to_wait
from app.meadow.transport.slots import Slots
from app.records.jsonio import encode
from app.records.redaction import fit_to_show
from app.telemetry.meter import MEADOW_SECONDS, Meter

BeforeSending = Callable[[], Awaitable[None]]

_LONGEST_PAUSE = 300
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)


class MeadowClient:
    def __init__(self, url: str, settings: MeadowSettings, meter: Meter) -> None:
        self.url, self.settings, self.meter = url, settings, meter
        headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
        if settings.token:
            headers["Authorization"] = f"Bearer {settings.token.get_secret_value()}"
        self._http = Connections({"Accept": "application/json", **headers})
        self.host_zone = HostZone()
        self._slots = Slots(settings.concurrency)
        self._rate = AsyncLimiter(1, 1 / settings.requests_per_second) if settings.requests_per_second else None
        self._paused_until = 0.0
        self._answered_at = -math.inf
        self._login_turn = asyncio.Lock()
        self._logins = 0
        self._needs_login = bool(settings.user_id)

    def is_busy(self, *, answered_within: float) -> bool:
        """A client is busy when every slot is taken and the server has answered within that many seconds."""
        return self._slots.are_taken and time.monotonic() - self._answered_at < answered_within

    async def aclose(self) -> None:
        await self._http.aclose()

    async def request(
        self,
        method: str,
        path: str,
        cancellation: Cancellation,
        body: object = None,
        before: BeforeSending | None = None,
        system: str | None = None,
    ) -> Reply:
        """`before` is awaited when all waiting is over, and can stop the request by raising."""
        content = None if body is None else encode(body)
        async with self._slots.held_by(system):
            for _ in range(2):
                if self._needs_login:
                    await self._log_in(cancellation)
                reply, logins = await self._exchange(method, path, content, cancellation, before)
                if reply.status != 401:
                    return reply
                if not self.settings.user_id:
                    raise MeadowFailure(f"Meadow at {self.url} answered {reply}. Set a login or a valid token.")
                if logins == self._logins:  # Otherwise another request has renewed the login already.
                    self._needs_login = True
        raise TryAgain(f"Meadow at {self.url} answered {reply} right after a login.")

    async def _log_in(self, cancellation: Cancellation) -> None:
        async with self._login_turn:
            if not self._needs_login:
                return
            password = self.settings.password.get_secret_value() if self.settings.password else ""
            self._http.cookies.clear()
            credentials = encode({"UserName": self.settings.user_id, "Password": password})
            reply, _ = await self._exchange("POST", "Authenticate", credentials, cancellation)
            said = reply.body if isinstance(reply.body, dict) else {}
            if (reply.status >= 500 or reply.status == 404) and "LoggedIn" not in said:
                raise TryAgain(f"Meadow at {self.url} answered the login with {reply}.")
            if not reply.ok or not said.get("LoggedIn", "SessionID" in said):  # A refusal comes as a 200 too.
                cause = reply.cause or str(reply)
                failure = MeadowFailure(
                    f"Meadow at {self.url} refused the login ({cause}). Check the user and password."
                )
                cancellation.cancel(failure)  # Otherwise every request in flight would try the wrong password too.
                raise failure
            if "SessionID" in said and all(cookie.name != "UserSession" for cookie in self._http.cookies.jar):
                self._http.cookies.set("UserSession", str(said["SessionID"]))
            self._logins += 1
            self._needs_login = False

    async def _exchange(
        self,
        method: str,
        path: str,
        content: bytes | None,
        cancellation: Cancellation,
        before: BeforeSending | None = None,
    ) -> tuple[Reply, int]:
        await self._wait_for_turn(cancellation)
        logins = self._logins
        request = httpx.Request(method, self.url + path, content=content, headers=self._http.headers)
        if content:
            request.headers["Content-Type"] = "application/json"
        if self._http.cookies:
            self._http.cookies.set_cookie_header(request)
        if token := self.settings.session_token:
            request.url = request.url.copy_merge_params({"SessionToken": token.get_secret_value()})
        await self._prepare(request)
        if before:
            await before()
        started, patience = time.monotonic(), self.settings.timeout_for(path)
        try:
            async with asyncio.timeout(patience / 1000):
                with cancellation.trouble.awaiting_reply(self.url):
                    response = await self._http.send(request)
        except TimeoutError:
            detail = f"Meadow at {self.url} did not answer within {patience:,} ms."
            raise TryAgain(detail, uncertain=True) from None
        except _NOT_SENT as error:
            raise self._unreachable(error) from None
        except httpx.HTTPError as error:
            detail = f"The connection to Meadow at {self.url} broke ({type(error).__name__})."
            raise TryAgain(detail, uncertain=True) from None
        finally:
            self.meter.add(MEADOW_SECONDS.observed(time.monotonic() - started, method))
        self._answered_at = time.monotonic()
        return self._reply(response), logins

    def _unreachable(self, error: Exception) -> Exception:
        cause: BaseException | None = error
        while cause and not isinstance(cause, ssl.SSLCertVerificationError):
            cause = cause.__cause__ or cause.__context__
        if isinstance(cause, ssl.SSLCertVerificationError):
            remedy = "If a private CA signed it, set SSL_CERT_FILE to a file with that CA's certificate."
            return MeadowFailure(
                f"The certificate of Meadow at {self.url} is refused: {cause.verify_message}. {remedy}"
            )
        remedy = f"Check its URL, and the proxy in {names}" if (names := proxy_variables()) else "Check its URL"
        return TryAgain(f"Cannot reach Meadow at {self.url} ({self._shown(error)}). {remedy}.")

    async def _wait_for_turn(self, cancellation: Cancellation) -> None:
        while True:
            await cancellation.check()
            pause = self._paused_until - time.monotonic()
            if pause > _LONGEST_PAUSE:
                raise MeadowFailure(f"Meadow at {self.url} asked for no requests in the next {pause:,.0f} s.")
            if pause > 0:
                await cancellation.sleep(pause)
            if self._rate:
                await self._rate.acquire()
                await cancellation.check()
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
            self._paused_until = max(self._paused_until, time.monotonic() + seconds_to_wait(response))
        if status in (408, 429, 503):
            raise TryAgain(f"Meadow at {self.url} answered HTTP {status}.")
        if status > 500:  # A proxy gave up, and Meadow may not have.
            raise TryAgain(f"Meadow at {self.url} answered HTTP {status}.", uncertain=True)
        if 300 <= status < 400:
            raise MeadowFailure(f"{self.url} answered with a redirect (HTTP {status}). Give Meadow's final URL.")
        return read_reply(response, self._shown)

    def _shown(self, message: object) -> str:
        return fit_to_show(message, (*self.settings.secrets, *(cookie.value for cookie in self._http.cookies.jar)))
