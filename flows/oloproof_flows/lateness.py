"""Keeping late nights from piling up."""

from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.context import FlowRunContext

from oloproof_flows.states import DECIDED_NAMES


def is_superseded() -> bool:
    """Whether another run of this deployment began after this one was due, and reached a decision.

    The concurrency limit drops late runs that arrive together. This drops those that come in turn.
    """
    context = FlowRunContext.get()
    this = context and context.flow_run
    if not (this and this.deployment_id and this.run_count <= 1):
        return False
    since_due = {
        "deployment_id": {"any_": [this.deployment_id]},
        "start_time": {"after_": this.expected_start_time},
        "state": {"name": {"any_": DECIDED_NAMES}},
    }
    with get_client(sync_client=True) as client:
        return bool(client.read_flow_runs(flow_run_filter=FlowRunFilter(**since_due), limit=1))
