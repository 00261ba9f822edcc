"""The server behind `oloproof collect`, and the grants that it accepts.

It sends cases from the local store straight to a reviewer's browser, so that their content never
passes through the workspace.
"""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple, Self

import jwt
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from oloproof_core.errors import ConfigError
from oloproof_core.jsondata import Json
from oloproof_core.metrics.labels import criterion_to_label
from oloproof_core.reports.case_content import to_label
from oloproof_core.store.lookup import stored_run

_LIFETIME_S, _CLOCK_SKEW_S = 120, 30
_AUDIENCE = "oloproof collect"


class Grant(NamedTuple):
    """A short-lived token, signed by the workspace, that lets one reviewer see one case."""

    run_id: str
    criterion: str
    position: int
    reviewer: str

    def signed(self, key: bytes) -> str:
        claims = self._asdict() | {"aud": _AUDIENCE, "exp": int(time.time()) + _LIFETIME_S}
        private = jwt.Key.load(Ed25519PrivateKey.from_private_bytes(key), "EdDSA")
        return jwt.encode(claims, private, "EdDSA")

    @classmethod
    def verified(cls, token: str, public_key: str) -> Self | None:
        key = jwt.Key.load(Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key)), "EdDSA")
        try:
            claims = jwt.decode(token, key, ["EdDSA"], audience=_AUDIENCE, leeway=_CLOCK_SKEW_S)
        except jwt.InvalidTokenError:
            return None
        return cls(*(claims[name] for name in cls._fields))


def application(config: str, origin: str, key: str, say: Callable[[str], None]) -> web.Application:
    """Build the server for pages of the workspace at `origin`, whose public key is `key`."""
    headers = {
        "access-control-allow-origin": origin,
        "access-control-allow-headers": "authorization",
        "access-control-allow-private-network": "true",
        "cache-control": "no-store",
    }

    def read(grant: Grant) -> dict[str, Json] | None:
        with stored_run(grant.run_id, config) as run:
            return to_label(run, criterion_to_label(run, grant.criterion), grant.position)

    async def case(request: web.Request) -> web.Response:
        if request.headers.get("origin") != origin:
            return web.Response(status=403, text="Only the workspace's pages may ask.")
        if request.method == "OPTIONS":
            return web.Response(status=204, headers=headers)
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if not (grant := Grant.verified(token, key) if token.isascii() else None):
            return web.Response(status=401, text="The grant is not valid.", headers=headers)
        try:
            content = await asyncio.to_thread(read, grant)
        except ConfigError:
            content = None
        if not content:
            return web.Response(status=404, text="This store lacks that case.", headers=headers)
        say(f"Showed {grant.reviewer} a case of {grant.run_id}.")
        return web.json_response(content, headers=headers)

    app = web.Application()
    app.add_routes([web.get("/case", case), web.options("/case", case)])
    return app
