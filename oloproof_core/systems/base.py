"""What the engine needs of a system."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from oloproof_core.errors import CallFailed
from oloproof_core.jsondata import Json, encode
from oloproof_core.records import Answer, Call, Usage
from oloproof_core.scrubbing import Scrubber


class System(ABC):
    identity: Json  # everything on our side that decides what it answers
    scrubber: Scrubber
    is_live = True  # False for a replay, which has no outages and is not worth caching

    async def attempt(self, call: Call) -> Answer:
        """One try at one case. Neither its answer nor its failure holds a credential."""
        try:
            answer = await self._answer(call)
        except CallFailed as failure:
            failure.detail = self.scrubber.clean(failure.detail)
            raise
        # Masking it would change what is judged, and could pass a check for leaked secrets.
        if any(map(self.scrubber.finds_credential, [*answer[:2], answer.usage.model or ""])):
            raise CallFailed("secret_in_answer", "the answer holds a credential and was not kept")
        return answer

    @abstractmethod
    async def _answer(self, call: Call) -> Answer: ...

    def check_input(self, value: Json) -> None:
        """Raises ConfigError if this input could never be sent."""
        return

    async def close(self) -> None:
        return None


def make_answer(output: Json, artifacts: Mapping[str, Json], usage: Mapping[str, Json]) -> Answer:
    reported = Usage.reported(*map(usage.get, Usage._fields))
    return Answer(encode(output), encode(artifacts) if artifacts else "{}", reported)
