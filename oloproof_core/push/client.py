"""Talking to a workspace."""

import json
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

import httpx

from oloproof_core.calls.access import Lookup, is_private_channel
from oloproof_core.calls.http import is_this_machine
from oloproof_core.errors import PROXY_REFUSED, ConfigError, OloproofError, Outage, RefusedUnderPin
from oloproof_core.jsondata import Json, encode, parse
from oloproof_core.push import local_files

URL_VARIABLE, TOKEN_VARIABLE, LOGIN_FILE = "OLOPROOF_WORKSPACE_URL", "OLOPROOF_TOKEN", "login.json"
DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"

_RETRY_AFTER_S = (0.3, 1, 2)
_TIMEOUT = httpx.Timeout(300, connect=5)
_UNTRUSTED = (
    "The workspace's certificate is not trusted. If your own authority issued it, name that "
    "authority's file in SSL_CERT_FILE."
)
_TOO_LARGE = "It is larger than the workspace, or a proxy in front of it, accepts."
_DEEPEST = 300  # a case may nest 250 levels


class Connection:
    """An HTTP client for a workspace. Every request is safe to repeat, so all are retried."""

    def __init__(self, url: str, token: str | None = None) -> None:
        self.url = checked_url(url)
        if token and not (token.isascii() and token.isprintable()):
            raise ConfigError(f"{TOKEN_VARIABLE} is not a token.")
        self._client = httpx.Client(
            headers={"authorization": f"Bearer {token}"} if token else {},
            timeout=_TIMEOUT,
            # A client that is given its transport takes no proxy from the environment.
            transport=httpx.HTTPTransport() if is_this_machine(httpx.URL(self.url).host) else None,
        )

    @classmethod
    def signed_in(cls, secrets: Lookup | None = None) -> Self:
        """Connect with the token from the environment, from `secrets` or from `oloproof login`."""
        login = saved_login()
        url = os.environ.get(URL_VARIABLE, "").strip().rstrip("/") or login.get("url")
        token = os.environ.get(TOKEN_VARIABLE, "").strip()
        if url and not token:
            token = (secrets and secrets(TOKEN_VARIABLE)) or ""
        if url and not token and url == login.get("url"):
            token = login.get("token", "")
        if not (url and token):
            raise ConfigError(
                "Not signed in to a workspace. Run `oloproof login --url URL`, "
                f"or set {URL_VARIABLE} and {TOKEN_VARIABLE}."
            )
        return cls(url, token.strip())

    def close(self) -> None:
        self._client.close()

    def ask(
        self, method: str, path: str, body: Json = None, headers: Mapping[str, str] | None = None
    ) -> Json:
        """Send JSON data or its bytes and return the JSON answer. Raise if it is refused."""
        content = body if body is None or isinstance(body, bytes) else encode(body).encode()
        headers = {"content-type": "application/json", **(headers or {})}
        response = self.send(method, path, content=content, headers=headers)
        if response.is_success:
            return self.document(response)
        if response.is_redirect:
            raise ConfigError(f"{self.url} redirects elsewhere. Use the workspace's own address.")
        said = {413: _TOO_LARGE}.get(response.status_code)
        with suppress(ValueError, LookupError, TypeError):
            said = str(parse(response.text, _DEEPEST)["detail"])
        if response.status_code == 404 and said in (None, "Not Found"):  # a workspace says more
            raise self._not_a_workspace()
        kind = RefusedUnderPin if response.status_code == RefusedUnderPin.status else ConfigError
        refused = f"The workspace refused (HTTP {response.status_code}):"
        raise (OloproofError if response.is_server_error else kind)(refused, said or "no reason.")

    def send(self, method: str, path: str, **options: Any) -> httpx.Response:
        for wait in (*_RETRY_AFTER_S, 0):
            try:
                response = self._client.request(method, self.url + path, **options)
                if response.status_code not in (429, 502, 503, 504):
                    return response
                problem = f"answered HTTP {response.status_code}"
            except httpx.TransportError as error:
                if isinstance(error, httpx.ProxyError) and str(error).startswith("407"):
                    raise Outage(PROXY_REFUSED) from None
                if "CERTIFICATE_VERIFY_FAILED" in str(error):
                    raise Outage(_UNTRUSTED, str(error)) from None
                problem = f"cannot be reached ({type(error).__name__})"
            time.sleep(wait)
        raise Outage(f"The workspace at {self.url} {problem}.", may_heal=True)

    def document(self, response: httpx.Response) -> Json:
        try:
            return parse(response.text, _DEEPEST)
        except ValueError:
            raise self._not_a_workspace() from None

    def _not_a_workspace(self) -> ConfigError:
        return ConfigError(f"{self.url} does not answer like a workspace.")


def saved_login() -> dict[str, str]:
    with suppress(ValueError, TypeError):
        return dict(json.loads(local_files.read(LOGIN_FILE) or "{}"))
    return {}


def checked_url(url: str) -> str:
    """Return the URL's origin as a browser spells it. Refuse one that would expose a token."""
    with suppress(httpx.InvalidURL):
        parts = httpx.URL(url.strip())
        if parts.scheme in ("http", "https") and parts.host and not parts.userinfo:
            if not is_private_channel(str(parts)):
                raise ConfigError(
                    f"Use https for {parts.host}: a token must not cross a network bare."
                )
            return f"{parts.scheme}://{parts.netloc.decode()}"
    raise ConfigError("The address should look like https://workspace.example.com.")
