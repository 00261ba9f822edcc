"""Settings that are each sound, but cannot work together."""

from collections.abc import Sequence

from oloproof_core.config.metrics import MetricSpec
from oloproof_core.config.source import Source
from oloproof_core.config.spending import price_of
from oloproof_core.project.settings import ProjectSettings


def require_fit(source: Source, settings: ProjectSettings, criteria: Sequence[MetricSpec]) -> None:
    http = settings.system.http
    for index, evaluator in enumerate(settings.evaluators):
        for kind in evaluator.artifacts:
            if http and kind not in http.artifacts:
                cause = f"reads {kind}, which system.http.artifacts does not map."
                raise source.error(("evaluators", index), cause)
    models = [spec.model for spec in criteria if spec.model]
    budget = settings.budget
    if budget and budget.usd and (why := _why_cost_is_unknown(settings, models)):
        raise source.error(("budget", "usd"), why)
    if budget and budget.tokens is not None and http and not (http.usage or models):
        cause = "nothing reports tokens. Map them with system.http.usage."
        raise source.error(("budget", "tokens"), cause)


def _why_cost_is_unknown(settings: ProjectSettings, judge_models: list[str]) -> str | None:
    system, pricing = settings.system, settings.pricing
    for model in judge_models:
        if not price_of(pricing, model):
            return f"the judge's model {model!r} is not under `pricing`."
    own = price_of(pricing, system.name)
    if system.recorded or (own and own.is_free):
        return None
    usage = system.http.usage if system.http else None
    reports_tokens = not system.http or (usage and usage.input_tokens and usage.output_tokens)
    names_model = not system.http or (usage and usage.model)
    if reports_tokens and (own or (names_model and pricing)):
        return None
    return (
        "the cost of a call to the system cannot be known. It must report its tokens and its "
        f"model, and `pricing` list that model; or list the name {system.name!r}, "
        "at 0 if it is free."
    )
