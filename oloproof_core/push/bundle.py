"""A bundle: one run in one file, to be the baseline where there is no store.

Its first line is `oloproof-bundle`, the format's number and the SHA-256 of the rest. The rest is
gzipped lines of JSON: a push's manifest, the evaluators' validations, and the push's parts.
"""

import gzip
import re
import secrets
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from hashlib import file_digest
from io import BufferedReader
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError

from oloproof_core.config.files import reading
from oloproof_core.errors import ConfigError
from oloproof_core.gate.baseline import resolve
from oloproof_core.gate.lineage import is_a_failed_comparison
from oloproof_core.jsondata import Json, digest
from oloproof_core.metrics.validation import state_of, validations_of
from oloproof_core.push import receiving
from oloproof_core.push.bounds import read_part
from oloproof_core.push.documents import PushDocuments
from oloproof_core.push.fields import KEYED, Fields
from oloproof_core.push.protocol import (
    MAX_PART_BYTES,
    Manifest,
    Wire,
    Word,
    name_of,
)
from oloproof_core.push.redaction import Record, Redactor
from oloproof_core.store import labels, runs, suites
from oloproof_core.store.database import Store
from oloproof_core.store.run import Run
from oloproof_core.store.tables import EvaluatorStateRow, RunRow, ValidationRow
from oloproof_core.vocabulary import BUNDLE_SUFFIX, FROM_BUNDLE, Completeness

_FORMAT = 1
_START = b"oloproof-bundle "
_FIRST_LINE = re.compile(_START + rb"(\d{1,9}) ([0-9a-f]{64})\n")
_DAMAGED = "this bundle is damaged or cut short. Export it again."
_UNREADABLE = ValidationError, gzip.BadGzipFile, zlib.error, EOFError

_Share = Annotated[float, Field(ge=0, le=1)]


class _Validation(Wire):
    criterion: Word
    version: Word
    source: Word
    models: str
    is_sample: bool
    pairs: list[tuple[_Share | None, _Share]]
    answers: list[Word] | None


class _Evaluators(Wire):
    """Without these, no judge could gate in a job that starts with an empty store."""

    validations: list[_Validation]
    retired: list[tuple[Word, Word]]  # a criterion and its version


class _BundleRedactor(Redactor):
    """Its key is thrown away, so the few digests that a comparison reads are left unkeyed."""

    def __init__(self, egress: tuple[str, ...]) -> None:
        super().__init__(egress, secrets.token_bytes(32))
        self._of_a_case = "case_id", "digest", *["key"] * ("raw_inputs" in egress)

    def case(self, values: Mapping[str, Json]) -> Record:
        return super().case(values) | {name: values[name] for name in self._of_a_case}

    def part(self, classes: Fields, values: Mapping[str, Json]) -> Record:
        versions = {name: values[name] for name in values if classes.get(name) == KEYED}
        return super().part(classes, values) | versions


def write_bundle(run: Run, path: Path) -> list[str]:
    """Replaces an earlier bundle in one step. Returns the egress categories that it left out."""
    if run.row.completeness != Completeness.COMPLETE:
        raise ConfigError(f"{run.id} is partial, so it cannot be a baseline.")
    if path.suffix.lower() != BUNDLE_SUFFIX:
        raise ConfigError(f"{path}: a bundle's name ends in {BUNDLE_SUFFIX}.")
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with (
            closing(PushDocuments(run, _BundleRedactor(run.egress))) as documents,
            draft.open("x+b") as file,
        ):
            start = file.write(_first_line("0" * 64))
            with gzip.GzipFile("", "wb", 3, file) as packed:
                packed.write(b"%s\n%s\n" % (documents.manifest, _evaluators_of(run)))
                packed.writelines(documents.parts[name] + b"\n" for name in documents.parts)
            file.seek(start)
            first_line = _first_line(file_digest(file, "sha256").hexdigest())
            file.seek(0)
            file.write(first_line)
        draft.replace(path)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be written: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            draft.unlink()
    return list(documents.withheld)


def _first_line(checksum: str) -> bytes:
    return _START + f"{_FORMAT} {checksum}\n".encode()


def _evaluators_of(run: Run) -> bytes:
    found = (each for spec in run.criteria for each in validations_of(run, spec))
    evaluators = _Evaluators(
        validations=[_Validation(**v.model_dump(exclude={"project", "run_id"})) for v in found],
        retired=[(spec.id, spec.version) for spec in run.criteria if state_of(run, spec).retired],
    )
    return evaluators.model_dump_json().encode()


def baseline_from(path: Path, candidate: Run) -> RunRow | None:
    """The bundle's run. It is stored hidden, so it is never `latest`, and no gate decides it."""
    store = candidate.store
    with _opened(path, store, candidate.row.project) as (manifest, parts):
        run = manifest.run
        if not runs.exists(store, run.id):
            run.config = (run.config or {}) | {FROM_BUNDLE: path.name}
            _store(store, manifest, parts)
    row = runs.get(store, run.id)
    if not row.pruned:
        return resolve(candidate, row.id)
    blocking = (each for each in run.result.decisions if each.state in run.policy.block_on)
    is_same = row.system_version == candidate.row.system_version
    if is_same and any(map(is_a_failed_comparison, blocking)):
        raise ConfigError(
            f"{path}: a comparison blocked its run, which is of this same system version, so that "
            "version would be compared with itself. Use a bundle of a run that passed."
        )
    return row


def take_validations(path: Path, store: Store, project: str) -> int:
    """Only those, and not its run. Returns how many the bundle holds."""
    with _opened(path, store, project) as (manifest, _):
        keys = [{"criterion": each.id, "version": each.version} for each in manifest.run.criteria]
    return sum(len(labels.validations(store, project=project, **key)) for key in keys)


@contextmanager
def _opened(path: Path, store: Store, project: str) -> Iterator[tuple[Manifest, Iterator[bytes]]]:
    """Checks the file and gives its manifest and parts. If they hold, keeps its validations."""
    with reading(path), path.open("rb") as file:
        try:
            lines = _checked_lines(file)
            manifest = Manifest.model_validate_json(next(lines, b""))
            if manifest.run.project != project:
                raise ConfigError(
                    f"it is of the project {manifest.run.project!r}, not {project!r}."
                )
            evaluators = _Evaluators.model_validate_json(next(lines, b""))
            yield manifest, lines
            _keep(evaluators, store, project)
        except _UNREADABLE:
            raise ConfigError(f"{path}: {_DAMAGED}") from None
        except ConfigError as error:
            raise ConfigError(f"{path}: {error.message}") from None


def _checked_lines(file: BufferedReader) -> Iterator[bytes]:
    if not (found := _FIRST_LINE.fullmatch(line := file.readline(100))):
        is_ours = _START.startswith(line[: len(_START)])
        raise ConfigError(_DAMAGED if is_ours else "this is not a bundle from `export --bundle`.")
    if int(found[1]) != _FORMAT:
        raise ConfigError(f"it has format {int(found[1])}, which a newer release wrote. Upgrade.")
    if file_digest(file, "sha256").hexdigest().encode() != found[2]:
        raise ConfigError(_DAMAGED)
    file.seek(len(line))
    packed = gzip.GzipFile(fileobj=file, mode="rb")
    return (each.removesuffix(b"\n") for each in iter(lambda: packed.readline(MAX_PART_BYTES), b""))


def _keep(evaluators: _Evaluators, store: Store, project: str) -> None:
    """What this store already knows of a sample is newer, or as new."""
    for each in evaluators.validations:
        key: dict[str, Any] = each.model_dump(include={"criterion", "version", "source", "models"})
        if not labels.validations(store, project=project, **key):
            labels.save_validation(store, ValidationRow(project=project, **each.model_dump()))
    for criterion, version in evaluators.retired:
        state = EvaluatorStateRow(project=project, criterion=criterion, version=version)
        labels.save_evaluator_state(store, state.model_copy(update={"retired": True}))


def _store(store: Store, manifest: Manifest, parts: Iterator[bytes]) -> None:
    run = manifest.run
    receiving.require_within_limits(run)
    # Never under the suite's own digest: a later run would take these blank cases for its own.
    suite = f"bundled-{digest(run.id, *manifest.suite_parts)}"
    receiving.discard_records(store, run.id)
    try:
        for name in dict.fromkeys([*manifest.suite_parts, *manifest.evidence_parts]):
            if name_of(body := next(parts, b"")) != name:
                raise ConfigError(_DAMAGED)
            part = read_part(body)
            receiving.add_cases(store, suite, part)
            receiving.add_results(store, run, part)
        receiving.make_run(store, run, suite, hidden=True)
    except (ConfigError, *_UNREADABLE):
        receiving.discard_records(store, run.id)
        suites.discard(store, suite)
        raise
