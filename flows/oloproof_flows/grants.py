"""A workspace's short-lived word that one reviewer may see one case."""

import time
from typing import NamedTuple, Self

import jwt
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

_LIFETIME_S, _CLOCK_SKEW_S = 120, 30
_AUDIENCE = "oloproof collect"


class Grant(NamedTuple):
    run_id: str
    criterion: str
    position: int
    reviewer: str

    def signed(self, key: bytes) -> str:
        claims = self._asdict() | {"aud": _AUDIENCE, "exp": int(time.time()) + _LIFETIME_S}
        return jwt.encode(claims, Ed25519PrivateKey.from_private_bytes(key), "EdDSA")

    @classmethod
    def verified(cls, token: str, public_key: str) -> Self | None:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key))
        try:
            claims = jwt.decode(token, key, ["EdDSA"], audience=_AUDIENCE, leeway=_CLOCK_SKEW_S)
        except jwt.InvalidTokenError:
            return None
        return cls(*(claims[name] for name in cls._fields))
