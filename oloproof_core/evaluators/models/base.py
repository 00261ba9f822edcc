"""What every judge behind an HTTP API shares."""

from abc import abstractmethod
from typing import TYPE_CHECKING

from oloproof_core.calls.access import is_private_channel
from oloproof_core.config.metrics import MetricSpec
from oloproof_core.config.model import Name, Positive, Text
from oloproof_core.errors import CallFailed, ConfigError
from oloproof_core.evaluators.base import Judge, Resources
from oloproof_core.records import Sample, Verdict
from oloproof_core.scrubbing import Scrubber

if TYPE_CHECKING:
    from oloproof_core.calls.http import JsonEndpoint


class ModelJudge(Judge):
    """A failure to get a reply raises, and is retried. A useless reply is a verdict of None."""

    model: Name
    base_url: Text | None = None
    api_key_env: Name | None = None
    timeout_s: Positive = 60
    _url: str
    _key: str | None
    _given: Resources
    _scrubber: Scrubber
    _endpoints: "list[JsonEndpoint]"

    def prepare(self, given: Resources) -> MetricSpec:
        return (
            super().prepare(given).model_copy(update={"deterministic": False, "model": self.model})
        )

    async def judge(self, sample: Sample) -> Verdict:
        try:
            verdict = await self._ask(sample)
        except CallFailed as failure:
            failure.detail = self._scrubber.clean(failure.detail)
            raise
        return verdict._replace(detail=verdict.detail and self._scrubber.clean(verdict.detail))

    @abstractmethod
    async def _ask(self, sample: Sample) -> Verdict: ...

    async def close(self) -> None:
        for endpoint in self._endpoints:
            await endpoint.close()

    def _locate(self, given: Resources, default_url: str | None, default_key: str | None) -> None:
        if not (url := self.base_url or default_url):
            raise ConfigError("`base_url` is required: the address of the model's server.")
        self._url, self._given, self._endpoints = given.access.expand(url).rstrip("/"), given, []
        name = self.api_key_env or default_key
        self._key = given.access.value(name) if name else None
        self._scrubber = Scrubber(filter(None, [self._key]), given.access.used.values())
        if (
            self._key
            and self._url.lower().startswith("http:")
            and not is_private_channel(self._url)
        ):
            raise ConfigError("a key is sent only over https, or to this machine.")

    def _endpoint(self, method: str, path: str, headers: dict[str, str]) -> "JsonEndpoint":
        access, limits = self._given.access, self._given.limits
        endpoint = access.endpoint(method, self._url + path, headers, self.timeout_s, limits)
        self._endpoints.append(endpoint)
        return endpoint


def bearer(key: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}
