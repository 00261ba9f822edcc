"""Signing a push, to show that a registered runner made the run and nothing was edited since."""

import hmac
import os
from contextlib import suppress
from hashlib import sha256
from itertools import chain

lazy from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from oloproof_core.errors import ConfigError
from oloproof_core.jsondata import Json, canonical
from oloproof_core.push import local_files
from oloproof_core.store import dumps, runs
from oloproof_core.store.run import Run

KEY_VARIABLE, KEY_FILE = "OLOPROOF_RUNNER_KEY", "runner.key"

_NOT_SEALED = {"seal", "pinned", "pruned", "pushed", "receipt", "files", "resume_command"}
_NOT_SEALED |= {"figures"}
# Sealed only when they have a value, so that the seals of runs from before them still hold.
_ADDED_COLUMNS = {"default_prices", "ttft_ms", "experiment", "overrides"}
_ADDED_COLUMNS |= {"rejudged_id", "rejudged_from", "git"}


def runner_key() -> bytes | None:
    if not (text := os.environ.get(KEY_VARIABLE, "").strip() or local_files.read(KEY_FILE)):
        return None
    if len(text) != 64 or text.strip("0123456789abcdef"):
        raise ConfigError(f"The runner's key, in {KEY_VARIABLE} or {KEY_FILE}, is damaged.")
    return bytes.fromhex(text)


def seal(run: Run) -> None:
    """Called when a run ends on a runner. Only a run whose seal still holds is signed."""
    with suppress(ConfigError):  # a damaged key is reported when the run is pushed
        if key := runner_key():
            runs.update(run.store, run.id, seal=_seal_of(run, key))


def signature(run: Run, manifest: bytes) -> dict[str, str]:
    """The headers that carry it, if this runner made the run and nothing has changed since."""
    key, sealed = runner_key(), runs.get(run.store, run.id).seal
    if not (key and sealed and hmac.compare_digest(sealed, _seal_of(run, key))):
        return {}
    return {"runner-key": public_key(key), "runner-signature": _signer(key).sign(manifest).hex()}


def public_key(key: bytes) -> str:
    return _signer(key).public_key().public_bytes_raw().hex()


def _signer(key: bytes) -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(key)


def _seal_of(run: Run, key: bytes) -> str:
    store, row = run.store, runs.get(run.store, run.id)
    mac = hmac.new(sha256(b"seal" + key).digest(), digestmod="sha256")
    mac.update(canonical(_sealed(row.model_dump(exclude=_NOT_SEALED))).encode())
    evidence = dumps.executions(store, row), dumps.judgments(store, row)
    for record in chain(dumps.cases(store, row.suite), *evidence):
        mac.update(repr(tuple(_sealed(record).values())).encode())
    return mac.hexdigest()


def _sealed(record: dict[str, Json]) -> dict[str, Json]:
    return {k: v for k, v in record.items() if v is not None or k not in _ADDED_COLUMNS}
