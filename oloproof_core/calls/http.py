"""One HTTP attempt that returns JSON or fails with a named cause."""

import asyncio
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from oloproof_core.config.limits import MB, Limits
from oloproof_core.errors import CallFailed, ConfigError
from oloproof_core.jsondata import Json, TooDeep, parse

_CONNECT_TIMEOUT_S = 5
_ERROR_BODY_BYTES = 64_000
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class JsonEndpoint:
    def __init__(
        self, method: str, url: str, headers: Mapping[str, str], timeout_s: float, limits: Limits
    ) -> None:
        _check_address(url, headers)
        self._method, self.url = method, URL(url)
        self._timeout_s, self._limits = timeout_s, limits
        self._proxy = self._find_proxy()
        self._headers = {"accept": "application/json", "user-agent": "oloproof-flows"}
        if method != "GET":
            self._headers["content-type"] = "application/json"
        self._headers |= {name.lower(): value for name, value in headers.items()}
        self._session: aiohttp.ClientSession | None = None

    async def send(self, body: bytes | None = None, query: Mapping[str, str] | None = None) -> Json:
        try:
            async with asyncio.timeout(self._timeout_s), self._request(body, query) as response:
                if not 200 <= response.status < 300:
                    raise await _refusal(response)
                content = await self._read(response)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            lasting = isinstance(error, aiohttp.ClientSSLError)
            raise CallFailed("unreachable", _describe(error), transient=not lasting) from None
        except TimeoutError:
            detail = f"no whole answer within {self._timeout_s:g} s (timeout_s)"
            raise CallFailed("timeout", detail, transient=True) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            raise CallFailed("connection_lost", _describe(error), transient=True) from None
        return self._parse(content)

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    def _find_proxy(self) -> str | None:
        # aiohttp's trust_env would look this up again, on a thread, for every request.
        proxies = getproxies()
        proxy = proxies.get(self.url.scheme) or proxies.get("all")
        if not proxy or proxy_bypass(f"{self.url.host}:{self.url.port}"):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def _connector(self) -> aiohttp.TCPConnector:
        return aiohttp.TCPConnector(limit=0)

    def _request(
        self, body: bytes | None, query: Mapping[str, str] | None
    ) -> "aiohttp.client._RequestContextManager":
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=self._connector(),
                headers=self._headers,
                # A cookie would let one case change the answer to the next.
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_TIMEOUT_S),
            )
        url = self.url.extend_query(query) if query else self.url
        return self._session.request(
            self._method, url, data=body, proxy=self._proxy, allow_redirects=False
        )

    async def _read(self, response: aiohttp.ClientResponse) -> bytearray:
        limit = int(self._limits.response_mb * MB)
        content = await _read_until(response, limit)
        if len(content) > limit:
            detail = f"the response is over {self._limits.response_mb:g} MB (limits.response_mb)"
            raise CallFailed("response_too_large", detail)
        return content

    def _parse(self, content: bytearray) -> Json:
        try:
            return parse(content.decode("utf-8-sig"), self._limits.nesting)
        except TooDeep as error:
            raise CallFailed("response_too_deep", f"the response is {error}") from None
        except ValueError as error:
            text = content[:_ERROR_BODY_BYTES].decode(errors="replace").strip()
            if text.startswith("<"):
                raise CallFailed("not_json", f"the response is HTML or XML: {text}") from None
            cause = f"{error}: {text}" if text else "the response is empty"
            raise CallFailed("not_json", cause) from None


def _check_address(url: str, headers: Mapping[str, str]) -> None:
    try:
        parts = URL(url)
        valid = parts.scheme in ("http", "https") and parts.host and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ConfigError("`url` should look like https://host/path.")
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name) or not value.isprintable():
            raise ConfigError(f"the header {name!r} holds a character that HTTP does not allow.")
        if parts.user and name.lower() == "authorization":
            raise ConfigError("give credentials in `url` or in an Authorization header, not both.")


def _describe(error: Exception) -> str:
    # These two would quote the whole URL, or the proxy's, with any key or password in it.
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return f"no connection within {_CONNECT_TIMEOUT_S} s"
    if isinstance(error, aiohttp.ClientResponseError):
        return f"{type(error).__name__}: {error.status} {error.message}"
    return f"{type(error).__name__}: {error}"


async def _read_until(response: aiohttp.ClientResponse, limit: int) -> bytearray:
    content = bytearray()
    while len(content) <= limit and (chunk := await response.content.readany()):
        content += chunk
    return content


async def _refusal(response: aiohttp.ClientResponse) -> CallFailed:
    status = response.status
    if 300 <= status < 400:
        target = response.headers.get("Location", "nowhere")
        return CallFailed("redirect", f"HTTP {status} to {target}; redirects are not followed")
    body = (await _read_until(response, _ERROR_BODY_BYTES)).decode(errors="replace").strip()
    transient = status in (408, 429) or status >= 500
    wait = _retry_after_s(response.headers.get("Retry-After", "")) if transient else 0
    return CallFailed(f"http_{status}", body, transient=transient, retry_after_s=wait)


def _retry_after_s(header: str) -> float:
    with suppress(ValueError):
        return max(0.0, float(header))
    date = parsedate_tz(header)
    return mktime_tz(date) - time.time() if date else 0
