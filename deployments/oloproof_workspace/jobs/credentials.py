"""API keys for managed jobs, encrypted so that only workers can read them."""

import re
import time
from collections.abc import Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from yarl import URL

from oloproof_core.errors import ConfigError
from oloproof_core.jsondata import encode
from oloproof_core.models.providers import PROVIDERS
from oloproof_core.scrubbing import is_distinctive
from oloproof_workspace import history
from oloproof_workspace.errors import Refused
from oloproof_workspace.models import Credential, WorkerKey
from oloproof_workspace.workspace import Workspace

KEY_FILE = "worker.key"

_A_REPEAT_S = 60
_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_HOST = re.compile(r"([a-z0-9_.-]{1,253}|\[[0-9a-f:]+\])(:\d{1,5})?")
_OWN_HOSTS = {
    each.api.key_env: [str(URL(each.api.url).host)]
    for each in PROVIDERS.values()
    if each.api.url and each.api.key_env
}


def store(workspace: Workspace, name: str, value: str, hosts: Sequence[str]) -> list[str]:
    """Encrypt and store a credential. Returns the hosts to which it may be sent."""
    bound = sorted({host.strip().lower() for host in hosts} or _OWN_HOSTS.get(name, []))
    if not bound or not all(map(_HOST.fullmatch, bound)):
        raise Refused("Say where it may be sent: --host HOST or HOST:PORT, with no scheme or path.")
    if not (value.isprintable() and is_distinctive(value)):
        raise Refused(
            "A credential is one line of at least 8 characters, or 16 if they are all letters. "
            "A shorter one could not be masked in answers."
        )
    key = X25519PublicKey.from_public_bytes(bytes.fromhex(public_key(workspace)))
    sealed = _SUITE.encrypt(value.encode(), key, info=_binding(name, bound))
    workspace.put(Credential(name=name, hosts=bound, sealed=sealed.hex()))
    return bound


def record_setting(workspace: Workspace, email: str, name: str, hosts: Sequence[str]) -> None:
    """The server cannot compare values, so the same entry within a minute counts as a repeat."""
    action = f"Set the credential {name}, for {', '.join(hosts)}."
    for last in history.events(workspace, None, 1):
        if (last.actor, last.action) == (email, action) and time.time() - last.at < _A_REPEAT_S:
            return
    history.record(workspace, email, action)


def remove(workspace: Workspace, email: str, name: str) -> None:
    hosts = ", ".join(workspace.get(Credential, name=name).hosts)
    if workspace.remove(Credential, name=name):
        history.record(workspace, email, f"Removed the credential {name}, which was for {hosts}.")


def decrypt(credential: Credential, key: X25519PrivateKey) -> str:
    binding = _binding(credential.name, credential.hosts)
    try:
        return _SUITE.decrypt(bytes.fromhex(credential.sealed), key, info=binding).decode()
    except InvalidTag:
        raise ConfigError(
            f"the credential {credential.name} cannot be opened. Store it again."
        ) from None


def public_key(workspace: Workspace) -> str:
    """Return the workers' public key, creating the pair once. Only workers need the private key."""
    with workspace.store.locks.exclusive("worker key"):
        if not (known := workspace.find(WorkerKey)):
            private = X25519PrivateKey.from_private_bytes(workspace.key_file(KEY_FILE))
            workspace.add(known := WorkerKey(public_key=_public_half(private)))
    return known.public_key


def worker_key(workspace: Workspace) -> X25519PrivateKey:
    wanted, path = public_key(workspace), workspace.data / KEY_FILE
    key = (
        X25519PrivateKey.from_private_bytes(workspace.key_file(KEY_FILE)) if path.exists() else None
    )
    if not key or _public_half(key) != wanted:
        fault = "is not this workspace's" if key else "is missing"
        raise ConfigError(f"{path} {fault}. Copy it from the server's data folder or its backup.")
    return key


def _public_half(key: X25519PrivateKey) -> str:
    return key.public_key().public_bytes_raw().hex()


def _binding(name: str, hosts: Sequence[str]) -> bytes:
    """Data that the encryption authenticates, so that editing the hosts breaks decryption."""
    return encode([name, hosts]).encode()
