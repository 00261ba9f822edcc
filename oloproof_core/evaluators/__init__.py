"""The built-in evaluators. A new one is a class and a line in BUILT_IN."""

from typing import Annotated

from oloproof_core.config.model import one_of_types
from oloproof_core.evaluators import predictive
from oloproof_core.evaluators.base import Evaluator
from oloproof_core.evaluators.function import Python
from oloproof_core.evaluators.schema import JsonSchema
from oloproof_core.evaluators.text import Contains, ExactMatch, Regex

BUILT_IN: tuple[type[Evaluator], ...] = (
    ExactMatch,
    Contains,
    Regex,
    JsonSchema,
    Python,
    predictive.PredictiveCorrect,
    predictive.PredictivePrecision,
    predictive.PredictiveRecall,
    predictive.PredictiveBrier,
    predictive.PredictiveRanking,
)

AnyEvaluator = Annotated[Evaluator, one_of_types(*BUILT_IN)]
