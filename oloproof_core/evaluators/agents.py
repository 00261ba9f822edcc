"""Checks on the steps that an agent took.

A truncated trajectory gives a verdict only if no later step could change it.
"""

from collections import Counter
from typing import Annotated, ClassVar

from pydantic import Field

from oloproof_core.config.settings import Count, Name
from oloproof_core.errors import CallFailed
from oloproof_core.evaluators import artifacts
from oloproof_core.evaluators.base import PASSED, ArtifactCheck
from oloproof_core.evaluators.trajectory import Trajectory
from oloproof_core.jsondata import Json, pick
from oloproof_core.records import EvaluatorContext, Verdict
from oloproof_core.vocabulary import NO_EXPECTED, TRAJECTORY, Category

AtLeastOne = Annotated[Count, Field(ge=1)]


class _OnTrajectory(ArtifactCheck):
    artifacts = (TRAJECTORY,)
    explains_with: ClassVar[Category] = "span_names"


class _AgainstAList(_OnTrajectory):
    key: ClassVar[str] = "tools"  # of the list in `expected`

    def exclusion(self, expected: Json) -> str | None:
        return None if isinstance(pick(expected, self.key), list) else NO_EXPECTED

    def expected_path(self) -> str:
        return self.key

    def needs(self) -> str:
        return f"the `expected.{self.key}` list"

    def wanted(self, context: EvaluatorContext) -> list[str]:
        return list(map(str, context.expected[self.key]))


def _passed_unless(broken: object, trajectory: Trajectory, detail: str | None = None) -> Verdict:
    """For a limit, which later steps could break but never mend."""
    if broken:
        return Verdict(0.0, detail=detail)
    trajectory.whole()
    return PASSED


def _failed_for_calling(tools: list[str]) -> Verdict:
    return Verdict(0.0, detail=f"called: {', '.join(tools) or 'nothing'}")


class AgentToolCalled(_OnTrajectory):
    """Passes if the agent called `tool_name` at least `min_calls` times."""

    type: str = "agent_tool_called"
    criterion: Name = "agent_tool_called"
    tool_name: Name
    min_calls: AtLeastOne = 1

    def evaluate(self, context: EvaluatorContext) -> Verdict:
        trajectory = Trajectory(context)
        if trajectory.tools.count(self.tool_name) >= self.min_calls:
            return PASSED
        return _failed_for_calling(trajectory.whole().tools)


class AgentToolSequence(_AgainstAList):
    """Passes if the agent called just the tools in `expected.tools`, in order if `ordered`."""

    type: str = "agent_tool_sequence"
    criterion: Name = "agent_tool_sequence"
    ordered: bool = True

    def evaluate(self, context: EvaluatorContext) -> Verdict:
        trajectory, wanted = Trajectory(context), self.wanted(context)
        called = trajectory.tools
        strays = (
            called != wanted[: len(called)] if self.ordered else Counter(called) - Counter(wanted)
        )
        if strays or len(trajectory.whole().tools) < len(wanted):
            return _failed_for_calling(called)
        return PASSED


class AgentNoUndeclaredTool(_AgainstAList):
    """Passes if the agent called no tool outside `expected.tools`."""

    type: str = "agent_no_undeclared_tool"
    criterion: Name = "agent_no_undeclared_tool"

    @property
    def forbids(self) -> bool:
        return True

    def evaluate(self, context: EvaluatorContext) -> Verdict:
        trajectory = Trajectory(context)
        others = sorted(set(trajectory.tools).difference(self.wanted(context)))
        return _passed_unless(others, trajectory, f"not expected, but called: {', '.join(others)}")


class AgentNoToolLoop(_OnTrajectory):
    """Passes if no call, with the same arguments, was made more than `max_repeats` times."""

    type: str = "agent_no_tool_loop"
    criterion: Name = "agent_no_tool_loop"
    max_repeats: AtLeastOne = 2

    @property
    def forbids(self) -> bool:
        return True

    def evaluate(self, context: EvaluatorContext) -> Verdict:
        trajectory = Trajectory(context)
        most = max(Counter(trajectory.actions()).values(), default=0)
        return _passed_unless(
            most > self.max_repeats, trajectory, f"the same call was made {most} times"
        )


class AgentMaxSteps(_OnTrajectory):
    """Passes if the agent took at most `max_steps` steps."""

    type: str = "agent_max_steps"
    criterion: Name = "agent_max_steps"
    max_steps: Count

    def evaluate(self, context: EvaluatorContext) -> Verdict:
        trajectory = Trajectory(context)
        steps = len(trajectory.steps)
        return _passed_unless(steps > self.max_steps, trajectory, f"{steps} steps")


class AgentConstraintsSatisfied(_OnTrajectory):
    """Passes if the constraints that the trajectory reports were kept.

    Args:
        constraints: The names of those to read, which must all be reported. By default, all.
    """

    explains_with = "artifacts"
    also_quotes = ("span_names",)  # a constraint is often named after a tool

    type: str = "agent_constraints_satisfied"
    criterion: Name = "agent_constraints_satisfied"
    constraints: tuple[Name, ...] = ()

    def evaluate(self, context: EvaluatorContext) -> Verdict:
        checks = artifacts.listed(context, TRAJECTORY, "constraints", needing="name")
        if not all(isinstance(each.get("passed"), bool) for each in checks):
            raise CallFailed("bad_artifact", "each constraint needs 'passed', as true or false")
        reported = {str(each["name"]) for each in checks}
        read = set(self.constraints) or reported
        if broken := read & {str(each["name"]) for each in checks if not each["passed"]}:
            return Verdict(0.0, detail=f"broken: {', '.join(sorted(broken))}")
        if not read or read - reported:
            lacking = ", ".join(sorted(read - reported)) or "any constraint"
            raise CallFailed("constraint_not_reported", f"the trajectory lacks {lacking}")
        return PASSED


class AgentRoute(_AgainstAList):
    """Passes if the agents that held control were those in `expected.route`, in order."""

    key = "route"

    type: str = "agent_route"
    criterion: Name = "agent_route"

    def evaluate(self, context: EvaluatorContext) -> Verdict:
        trajectory, wanted = Trajectory(context), self.wanted(context)
        route = trajectory.route()
        if route != wanted[: len(route)] or len(trajectory.whole().route()) < len(wanted):
            return Verdict(0.0, detail=f"the route was {' > '.join(route)}")
        return PASSED


class AgentToolPermissions(_OnTrajectory):
    """Passes if each agent called only its own tools.

    Args:
        permissions: The tools of each agent. An agent that is not listed may call none.
    """

    type: str = "agent_tool_permissions"
    criterion: Name = "agent_tool_permissions"
    permissions: dict[Name, tuple[Name, ...]]

    def evaluate(self, context: EvaluatorContext) -> Verdict:
        trajectory = Trajectory(context)
        trajectory.route()  # every step must name its agent
        barred = {
            f"{call['agent']} called {tool}"
            for call, tool in zip(trajectory.calls, trajectory.tools, strict=True)
            if tool not in self.permissions.get(call["agent"], ())
        }
        return _passed_unless(barred, trajectory, "; ".join(sorted(barred)))


class AgentMaxHandoffs(_OnTrajectory):
    """Passes if control went from one agent to another at most `max_handoffs` times."""

    type: str = "agent_max_handoffs"
    criterion: Name = ""  # by default, named after the limit
    max_handoffs: Count

    def __post_init__(self) -> None:
        self.criterion = self.criterion or f"agent_handoffs_le_{self.max_handoffs}"

    def evaluate(self, context: EvaluatorContext) -> Verdict:
        trajectory = Trajectory(context)
        handoffs = len(trajectory.route()) - 1
        return _passed_unless(handoffs > self.max_handoffs, trajectory, f"{handoffs} hand-offs")
