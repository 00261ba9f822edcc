"""Receiving a push: a manifest, its parts in any order, and a commit that creates the run."""

from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from oloproof_core.jsondata import digest
from oloproof_core.push import receiving
from oloproof_core.push.bounds import read_part
from oloproof_core.push.protocol import Closing, Manifest, name_of
from oloproof_core.store import pruning, runs
from oloproof_core.store.locks import OPENING
from oloproof_workspace import keys, projects, review
from oloproof_workspace.errors import Conflict, NotFound, Refused
from oloproof_workspace.models import Job, Project, ReceivedPart, RunUpload
from oloproof_workspace.workspace import Workspace


def signer(body: bytes, key: str | None, signature: str | None) -> str | None:
    """Verify a signature and return its key. The decision checks whether that key is registered."""
    if not (key or signature):
        return None
    try:
        public_key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(key or ""))
        public_key.verify(bytes.fromhex(signature or ""), body)
    except InvalidSignature, ValueError:
        raise Refused("The runner's signature does not match this manifest.") from None
    return public_key.public_bytes_raw().hex()


def begin(
    workspace: Workspace, manifest: Manifest, email: str, key: str | None, key_id: str | None
) -> list[str]:
    """Start or resume a push. Returns the names of the parts that are still missing.

    `key` is the runner's that signed it, and `key_id` names the key of its digests.
    """
    run, text = manifest.run, manifest.model_dump_json()
    receiving.require_within_limits(run)
    if workspace.find(Job, project=run.project):
        raise Conflict(f"{run.project!r} holds managed runs. Push under another project name.")
    project = workspace.find(Project, name=run.project)
    if project and not runs.exists(workspace.store, run.id):
        keys.require_same(workspace, project, key_id)
    with workspace.store.locks.exclusive(OPENING):
        earlier = workspace.find(RunUpload, run_id=run.id)
        if earlier and earlier.manifest and _is_same_push(manifest_of(workspace, run.id), manifest):
            if key and not earlier.signed_with:
                workspace.change(RunUpload, {"run_id": run.id}, signed_with=key)
                if project:  # a signature may lift what was withheld
                    projects.revise(workspace, project)
        elif earlier and (earlier.is_managed or runs.exists(workspace.store, run.id)):
            raise Conflict(
                f"{run.id} is here already, and differs: a run is never changed. "
                "To send it under another `egress:` or key, have it removed on its page first."
            )
        else:
            receiving.discard_records(workspace.store, run.id)
            workspace.remove(ReceivedPart, owner=run.id)
            about: dict[str, Any] = {"project": run.project, "sent_by": email, "signed_with": key}
            workspace.put(RunUpload(run_id=run.id, manifest=text, key_id=key_id, **about))
        return _missing_parts(workspace, manifest)


def require_digest(name: str, part: bytes) -> None:
    """Check that a part's name is the digest of its bytes."""
    if name_of(part) != name:
        raise Refused("This part does not match its digest.")


def take_part(workspace: Workspace, run_id: str, name: str, body: bytes) -> None:
    require_digest(name, body)
    part = read_part(body)
    with workspace.store.locks.exclusive(OPENING):
        manifest = manifest_of(workspace, run_id)
        if not (owner := _owners(manifest).get(name)):
            raise Refused("The manifest names no such part.")
        if workspace.find(ReceivedPart, owner=owner, digest=name):
            return
        if owner == run_id:
            receiving.add_results(workspace.store, manifest.run, part)
        else:
            receiving.add_cases(workspace.store, owner, part)
        workspace.add(ReceivedPart(owner=owner, digest=name))


def commit(workspace: Workspace, run_id: str, closing: Closing) -> None:
    """Create the run if all of its parts are here, and store its latest labels."""
    with workspace.store.locks.exclusive(OPENING):
        manifest = manifest_of(workspace, run_id)
        if is_new := not runs.exists(workspace.store, run_id):
            if missing := _missing_parts(workspace, manifest):
                raise Conflict(f"{len(missing)} parts of this run have not arrived. Push it again.")
            project = projects.named(workspace, manifest.run.project)
            number = projects.acceptance_number(workspace, project.name)
            arrived = {"acceptance": number, "local_labels": closing.labels}
            workspace.change(RunUpload, {"run_id": run_id}, **arrived)
            receiving.make_run(workspace.store, manifest.run, _suite_of(manifest))
            review.restore_samples(workspace, run_id)
    if is_new or workspace.get(RunUpload, run_id=run_id).local_labels != closing.labels:
        workspace.change(RunUpload, {"run_id": run_id}, local_labels=closing.labels)
        projects.outdate_from(workspace, runs.get(workspace.store, run_id))


def remove_run(workspace: Workspace, run_id: str) -> None:
    """Remove a run and its records. Unfinished pushes are dropped too, and must start again."""
    store = workspace.store
    with store.locks.exclusive(OPENING):
        runs.mark_dead_runs(store)
        if runs.running(store) or workspace.find(Job, exit_code=None):
            raise Conflict("A job is using the store. Remove the run when it has ended.")
        row = runs.get(store, run_id)
        if row.pinned:
            raise Conflict("This run is the pinned baseline. Unpin it first.")
        review.require_none_open(workspace, run_id)
        project = projects.named(workspace, row.project)
        runs.forget_baseline(store, run_id)
        workspace.remove(ReceivedPart)
        pruning.remove(store, [run_id])
        workspace.remove(RunUpload, run_id=run_id)
        projects.revise(workspace, project)


def manifest_of(workspace: Workspace, run_id: str) -> Manifest:
    upload = workspace.find(RunUpload, run_id=run_id)
    if not (upload and upload.manifest):
        raise NotFound("No push of this run has begun.")
    return Manifest.model_validate_json(upload.manifest)


def _is_same_push(stored: Manifest, new: Manifest) -> bool:
    """Ignore the duplicates: they follow from the cases, and older manifests lack them."""
    left_out = {"run": {"duplicates"}}
    return stored.model_dump(exclude=left_out) == new.model_dump(exclude=left_out)


def _suite_of(manifest: Manifest) -> str:
    """Name the suite after its verified parts, so that no push can add cases to another's suite."""
    return f"pushed-{digest(manifest.run.project, *manifest.suite_parts)}"


def _owners(manifest: Manifest) -> dict[str, str]:
    """Map each part's name to the suite or the run that it belongs to."""
    suite = dict.fromkeys(manifest.suite_parts, _suite_of(manifest))
    return dict.fromkeys(manifest.evidence_parts, manifest.run.id) | suite


def _missing_parts(workspace: Workspace, manifest: Manifest) -> list[str]:
    if runs.exists(workspace.store, manifest.run.id):
        return []
    owners = _owners(manifest)
    received = {
        (part.digest, owner)
        for owner in set(owners.values())
        for part in workspace.all(ReceivedPart, owner=owner)
    }
    return [name for name, owner in owners.items() if (name, owner) not in received]
