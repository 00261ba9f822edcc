"""The system, evaluators and suite that oloproof.yaml names, checked against each other."""

from collections.abc import Callable, Iterator, Sequence

from oloproof_core.calls.access import Access
from oloproof_core.calls.user_modules import version_of
from oloproof_core.config.metrics import COUNTS_OF_STEPS, MetricSpec, Quantile
from oloproof_core.config.recorded_slices import RecordedSlices, is_recorded
from oloproof_core.config.source import Source
from oloproof_core.datasets.rows import Row
from oloproof_core.datasets.suite import Suite
from oloproof_core.datasets.summary import DatasetSummary
from oloproof_core.engine.prices import CurrentPrices
from oloproof_core.engine.project_files import dataset_rows, reads_a_table, recorded_system
from oloproof_core.engine.settings import ProjectSettings
from oloproof_core.engine.suite_check import SuiteCheck
from oloproof_core.errors import ConfigError
from oloproof_core.evaluators.base import Resources
from oloproof_core.vocabulary import TRAJECTORY


class Project:
    """A checked project. Making one loads the user's code, but calls no system or judge."""

    def __init__(
        self,
        source: Source,
        system_version: str | None = None,
        access: Callable[[], Access] = Access,
        has_files: bool = True,  # a managed job brings its cases instead
    ) -> None:
        if "monitor" in source.data and not source.data.keys() & {"dataset", "system"}:
            cause = "with no `dataset` or `system`, only `oloproof monitor` can run this project."
            raise source.error(("monitor",), cause)
        self.source = source
        self.settings = settings = source.validate(ProjectSettings)
        self.evaluators = settings.evaluators
        self.declared_version = (system_version or self._declared_version() or "").strip() or None
        # A version given for this run names a build. One fixed in the file may be out of date.
        self.is_build = bool(system_version) or "${" in (settings.system.declared_version or "")
        fields = [each.field for each in self.evaluators if each.field]
        self.system = (
            recorded_system(source, settings)
            if settings.system.recorded
            else settings.system.build(source, access, settings.limits, fields)
        )
        self.from_table = reads_a_table(source, settings, has_files)
        described = [settings.system.name, self.declared_version, settings.system.config]
        self.system_version = version_of([*described, self.system.identity])
        self.criteria = []
        for index, evaluator in enumerate(self.evaluators):
            traits = self.from_table, bool(settings.system.conversation)
            given = Resources(source.folder, settings.limits, access(), *traits)
            with source.locating("evaluators", index):
                self.criteria.append(self._with_duplicates_rule(evaluator.prepare(given)))
        self.specs = list(self.criteria)
        for index, declared in enumerate(settings.metrics):
            with source.locating("metrics", index):
                spec = declared.spec({each.id: each for each in self.criteria})
            self.specs.append(self._with_duplicates_rule(spec))
        self.prices = CurrentPrices(settings, access())
        validate_settings(source, settings, self.criteria, self.prices)

    def read_suite(self, summary: DatasetSummary, given: Iterator[Row] | None = None) -> Suite:
        """The suite, once every case can be sent and every evaluator and slice has cases."""
        rows, origin = (given, "dataset") if given else dataset_rows(self.source, self.settings)
        check = SuiteCheck(self.evaluators)
        suite = Suite(self._checked(rows, summary, check), origin)
        check.finish(self.source, summary)
        for index, slice_path in enumerate(self.settings.slices):
            with self.source.locating("slices", index):
                summary.require_path(slice_path)
        return suite

    def keep_only(self, criterion: str) -> None:
        """Leave out the other evaluators, so that they are not called."""
        self.evaluators = tuple(each for each in self.evaluators if each.criterion == criterion)
        self.criteria = [each for each in self.criteria if each.id == criterion]

    def _with_duplicates_rule(self, spec: MetricSpec) -> MetricSpec:
        keeps = self.settings.dataset.duplicates == "keep"
        return spec.model_copy(update={"keeps_duplicates": keeps})

    def _checked(
        self, rows: Iterator[Row], summary: DatasetSummary, check: SuiteCheck
    ) -> Iterator[Row]:
        for row in rows:
            has_checks = bool(row.data.get("checks"))  # the suite moves them into its metadata
            yield row  # the suite checks its shape first
            try:
                self.system.check_input(row.data["input"])
                check.add(row, has_checks)
            except ConfigError as error:
                raise row.error(error.message, error.detail) from None
            summary.add(row.data)

    def _declared_version(self) -> str | None:
        system = self.settings.system
        if system.http and not system.declared_version:
            raise self.source.error(
                ("system",),
                "an HTTP system needs a `version`, or --system-version: "
                "nothing else tells one deployment from the next.",
            )
        with self.source.locating("system", "version"):
            return system.declared_version and Access().expand(system.declared_version)


def validate_settings(
    source: Source, settings: ProjectSettings, criteria: Sequence[MetricSpec], prices: CurrentPrices
) -> None:
    http, chat = settings.system.http, settings.system.chat
    for place, kinds in _artifacts_read(settings):
        for kind in kinds:
            if http and kind not in http.artifacts:
                cause = f"reads {kind}, which system.http.artifacts does not map."
                raise source.error(place, cause)
            if chat and not (kind == TRAJECTORY and chat.tools):
                raise source.error(place, f"reads {kind}, which this chat system does not record.")
    for index, metric in enumerate(settings.metrics):
        reads_ttft = isinstance(metric, Quantile) and metric.source == "ttft_ms"
        if reads_ttft and not settings.system.streams:
            cause = "only a streamed reply has a first token. Set `stream` on the system."
            raise source.error(("metrics", index, "source"), cause)
    models = [spec.model for spec in criteria if spec.model]
    budget = settings.budget
    if budget and budget.usd and (why := _why_cost_is_unknown(settings, prices)):
        raise source.error(("budget", "usd"), why)
    if budget and budget.tokens is not None and http and not (http.usage or models):
        cause = "nothing reports tokens. Map them with system.http.usage."
        raise source.error(("budget", "tokens"), cause)


def _artifacts_read(settings: ProjectSettings) -> Iterator[tuple[tuple[str, int], Sequence[str]]]:
    for index, evaluator in enumerate(settings.evaluators):
        yield ("evaluators", index), evaluator.artifacts
    for index, metric in enumerate(settings.metrics):
        if isinstance(metric, Quantile) and metric.source in COUNTS_OF_STEPS:
            yield ("metrics", index), [TRAJECTORY]
    for index, path in enumerate(settings.slices):
        if is_recorded(path):
            yield ("slices", index), RecordedSlices.of(path).artifacts


def _why_cost_is_unknown(settings: ProjectSettings, prices: CurrentPrices) -> str | None:
    for model in prices.unpriced_models():
        return f"the model {model!r} has no default price. List it under `pricing`, even at 0."
    system = settings.system
    own = prices.rates(None)
    if system.recorded or (own and own.is_free):
        return None
    usage = system.http.usage if system.http else None
    reports_tokens = not system.http or (usage and usage.input_tokens and usage.output_tokens)
    names_model = not system.http or (usage and usage.model)
    if reports_tokens and (own or names_model):
        return None
    return (
        "the cost of a call to the system cannot be known. It must report its tokens and its "
        f"model; or list the name {system.name!r} under `pricing`, at 0 if it is free."
    )
