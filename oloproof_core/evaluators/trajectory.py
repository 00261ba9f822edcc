"""Reading what an agent did from its recorded trajectory."""

from itertools import groupby

from oloproof_core.errors import CallFailed
from oloproof_core.evaluators import artifacts
from oloproof_core.evaluators.call_formats import NotCalls, calling_steps
from oloproof_core.jsondata import Json, canonical
from oloproof_core.records import EvaluatorContext
from oloproof_core.vocabulary import TRAJECTORY


class Trajectory:
    """Making one or reading it raises CallFailed if the artifact is absent or malformed."""

    def __init__(self, context: EvaluatorContext) -> None:
        self.steps = artifacts.steps(context)
        self.is_truncated = bool(context.artifacts[TRAJECTORY].get("truncated"))
        try:
            self.calls = calling_steps(self.steps)
        except NotCalls as why:
            raise CallFailed("bad_artifact", f"in {TRAJECTORY}, {why}") from None
        self.tools = [str(call.get("tool_name")) for call in self.calls]

    def whole(self) -> Trajectory:
        """For whatever the steps that were not recorded could change."""
        if self.is_truncated:
            raise CallFailed("trajectory_truncated", "the trajectory stops before this is settled")
        return self

    def actions(self) -> list[str]:
        """Each call with its arguments, as text that is equal for equal calls."""
        return [canonical([call.get("tool_name"), call.get("arguments")]) for call in self.calls]

    def route(self) -> list[str]:
        """The agents that held control, in order. The receiver of a hand-off need take no step."""
        holders: list[Json] = []
        for step in self.steps:
            holders.append(step.get("agent"))
            if step["kind"] == "handoff":
                holders.append(step.get("to_agent"))
        if not (holders and all(isinstance(each, str) and each for each in holders)):
            needs = "an 'agent', and each handoff a 'to_agent'"
            raise CallFailed("bad_artifact", f"each step in {TRAJECTORY} needs {needs}")
        return [agent for agent, _ in groupby(holders)]
