"""Records cut into parts that are named by their digests, so that an upload can resume."""

from collections.abc import Iterable, Iterator
from hashlib import sha256

from oloproof_core.datasets.spool import Spool
from oloproof_core.jsondata import Json, encode

_PART_CHARS = 1_000_000


def name_of(part: bytes) -> str:
    return sha256(part).hexdigest()[:40]


def cut(kind: str, records: Iterable[Json]) -> Iterator[bytes]:
    texts: list[str] = []
    size = 0
    for record in records:
        if size > _PART_CHARS:
            yield _joined(kind, texts)
            texts, size = [], 0
        texts.append(encode(record))
        size += len(texts[-1])
    if texts:
        yield _joined(kind, texts)


def _joined(kind: str, texts: list[str]) -> bytes:
    return f'{{"{kind}":[{",".join(texts)}]}}'.encode()


class Parts:
    """Kept on disk until they are asked for."""

    def __init__(self) -> None:
        self._spool = Spool()
        self._tickets: dict[str, int] = {}

    def add(self, parts: Iterable[bytes]) -> list[str]:
        added = {name_of(part): self._spool.put(part) for part in parts}
        self._tickets |= added
        return list(added)

    def __getitem__(self, name: str) -> bytes:
        return bytes(self._spool.get(self._tickets[name]))

    def __iter__(self) -> Iterator[str]:
        return iter(self._tickets)

    def close(self) -> None:
        self._spool.close()
