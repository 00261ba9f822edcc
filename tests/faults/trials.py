"""What a seed plays: a run or a sweep that is disturbed and resumed, or a bad system's retries."""

import json
import random
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing

from oloproof_core.store import outcomes, runs
from tests.faults.launchers import SIGNALS, AsFlow, InProcess, Served
from tests.faults.model import MISHAPS, PROTOCOLS, Judge, Model
from tests.support.project import Project
from tests.support.waiting import until

# At the usual 95%, even a thousand trials would not show a product that erred twice too often.
CONFIDENCE = 0.6
MINIMUM = 0.8
MEDIAN = {"id": "median", "type": "quantile", "source": "latency_ms", "quantile": 0.5}


def trial_of(seed):
    rng = random.Random(seed)
    return rng.choices([Resumed, Sweep, BadSystem], [50, 10, 40])[0](rng)


class Trial:
    """The seed chooses the system, the suite, the store, the way to run and the faults."""

    command, rates, replicates = "run", None, 1
    ways = (("in process", 91), ("flow run", 6), ("flow run on its own server", 1), ("serve", 2))
    exited_0 = None  # of a bad system

    def __init__(self, rng):
        self._rng, self._options = rng, {}
        [self.way] = rng.choices(*zip(*self.ways, strict=True))
        self.on_postgres = rng.random() < 0.15
        self.protocol = rng.choice(PROTOCOLS)
        self.throttles = rng.random() < 0.25
        self.stops_early = self.has_build_version = False
        self._choose(rng)
        self._most_failures = self.size // 4
        self.has_judge, self.is_timed = rng.random() < 0.3, rng.random() < 0.15
        if self.has_judge and self.way in ("in process", "flow run"):
            self.faults = [rng.choice([each, each, "judge down"]) for each in self.faults]

    def _draw_faults(self, most):
        if self.way == "serve":
            return [self._rng.choice(["serve killed and restarted", "serve stopped and restarted"])]
        if self.way == "flow run on its own server":
            return ["Prefect restarted"]
        kinds = [*SIGNALS, "system down", "PostgreSQL gone" if self.on_postgres else "disk full"]
        kinds += ["Prefect gone", "cancel in Prefect"] * 2 * (self.way == "flow run")
        return self._rng.choices(kinds, k=self._rng.randint(1, most))

    @property
    def traits(self):
        optional = {
            "throttling": self.throttles,
            "model judge": self.has_judge,
            "latency metric": self.is_timed,
            "early stopping": self.stops_early,
            "build version": self.has_build_version,
        }
        store = "PostgreSQL" if self.on_postgres else "SQLite"
        return [self.kind, self.way, store, self.protocol, *filter(optional.get, optional)]

    def play(self, folder, new_database, prefect_relay):
        with ExitStack() as stack:
            self._project = project = stack.enter_context(Project(folder, ""))
            model = Model(project, self.protocol, self.rates, self._rng.random())
            self._model, self._held = stack.enter_context(model), set()
            self._configure()
            if self.has_judge:
                model.judge = stack.enter_context(Judge(project, self._rng.random()))
            kind = {"in process": InProcess, "serve": Served}.get(self.way, AsFlow)
            database = new_database() if self.on_postgres else None
            self._launcher = stack.enter_context(closing(kind(project, model, self._rng, database)))
            if kind is AsFlow:
                self._launcher.connect(prefect_relay, has_own_server=self.way != "flow run")
            elif kind is Served:
                self._launcher.connect(prefect_relay.shared)
            self._play()

    def _configure(self):
        project, rng = self._project, self._rng
        project.environment["CHAT_SECRET"] = Model.KEY
        project.cases([{"id": f"c{n}", "input": str(n)} for n in range(self.size)])
        project.evaluator(type="regex", pattern="^yes.*")
        project.configure(replicates=self.replicates, **self._model.settings())
        if rng.random() < 0.6:
            project.configure(concurrency={"system": rng.randint(2, 12)})
        if self.is_timed:
            project.configure(metrics=[MEDIAN])
        if self.throttles:
            self._model.throttle(per_second=rng.randint(40, 120))
        if self.has_build_version:
            self._options["system_version"] = "build-1"

    def _rules(self, *more, **policy):
        self._project.rules({"min": MINIMUM}, *more, require_validated_evaluators=False, **policy)

    def _attempt(self, fault=None):
        """Starts the command, strikes it, and checks what always holds."""
        rng, model, launcher = self._rng, self._model, self._launcher
        model.take_calls()
        model.mishaps = {
            n: rng.choice(MISHAPS) for n in rng.sample(range(self.size), 3 * bool(fault))
        }
        # Before the first call, among them, or after the last. All are drawn, so a seed replays.
        share, delay = (
            rng.choice([0, rng.random(), rng.random(), rng.random() / 3, 1]),
            rng.random(),
        )
        lacking = self.size * self.replicates * len(self.rates) - len(self._held)
        launcher.start(self.command, **self._options)
        if fault:
            moment = int(share * max(lacking, 8))
            while len(model.calls) < moment and not launcher.has_ended():
                time.sleep(0.005)
            time.sleep(delay * (0.03 if moment else 0.5))
            launcher.strike(fault)
        ended = launcher.finish()
        self._check_store(fault)
        self._check_exit(ended, fault)
        return ended

    def _check_store(self, fault):
        with self._launcher.store() as store:
            until(lambda: runs.mark_dead_runs(store) or not runs.running(store), 10)
            self._rows = runs.recent(store, "demo", 100, experiments=True)
            self._answers = {row.id: self._answers_of(store, row) for row in self._rows}
        before, self._held = self._held, set().union(*self._answers.values()) - {None}
        assert before <= self._held, "a stored answer was lost"
        if self._options.get("cache") == "trust":
            counts = Counter(self._model.said[each][:2] for each in before)
            whole = {asked for asked, count in counts.items() if count >= self.replicates}
            again = whole & set(map(self._model.asked, self._model.calls))
            # One answered case tells an outage from failing cases.
            probes = len(self.rates) * (fault == "system down")
            assert len(again) <= probes, f"stored cases were called again: {again}"

    def _answers_of(self, store, row):
        """Their texts, with None for an error."""
        found = [each for each in outcomes.of_cases(store, row, range(self.size)) if each.status]
        texts = [each.output and json.loads(each.output) for each in found]
        for each, text in zip(found, texts, strict=True):
            if text is None:
                assert self._model.error_rate and each.cause == "http_400", (
                    f"a fault counts: {each}"
                )
            else:
                assert text in self._model.said, f"the system never gave this answer: {each}"
                assert f"c{self._model.said[text].case}" == each.case_id, each
        assert len(given := list(filter(None, texts))) == len(set(given)), "an answer counts twice"
        needed = (row.early_stopping or {}).get("stopped_after") or self.size
        is_whole = len(found) >= needed * self.replicates
        assert is_whole or row.completeness == "PARTIAL", "a complete run lacks answers"
        return texts

    def _check_exit(self, ended, fault):
        said = f"exit {ended.code}: {ended.out[:3000]}{ended.err[-3000:]}"
        # Python itself reports a Ctrl-C that comes before the command has begun.
        assert "Traceback" not in ended.err or ended.code == -SIGNALS["Ctrl-C"], said
        if ended.code in (0, 3) or not fault:
            assert ended.out and ended.json["exit_code"] == ended.code, said
            assert self._is_complete(ended.json), said
            self._check_result(ended.json)
        elif ended.code == 1:
            texts = self._answers[ended.json["run_id"]]
            wrong = sum(not (text and self._model.said[text].is_right) for text in texts)
            allowed = min((1 - MINIMUM) * len(texts), self._most_failures)
            assert wrong > allowed, f"the answers prove no FAIL: {said}"
        else:
            by_a_signal = fault in SIGNALS or self.way == "serve"
            assert ended.code == 5 or (by_a_signal and ended.code not in (2, 4)), said

    def _is_complete(self, result):
        [row] = (each for each in self._rows if each.id == result["run_id"])
        return row.completeness == result["completeness"] == "COMPLETE"

    def _undisturbed(self, run_ids):
        """The result in an empty store and with no fault, given the answers of these runs."""
        model, script = self._model, defaultdict(list)
        for said in (model.said[text] for each in run_ids for text in self._answers[each]):
            script[said.variant, said.case].append(said.is_right)
        model.script, model.mishaps, model.latency_s = script, {}, 0
        home = self._project.folder / "calm"
        self._project.environment = {"CHAT_SECRET": Model.KEY, "OLOPROOF_HOME": str(home)}
        with closing(InProcess(self._project, model, self._rng, None)) as calm:
            calm.start(self.command, **self._options)
            return calm.finish().json


class Resumed(Trial):
    kind = "resumed run"

    def _choose(self, rng):
        self.size, self.replicates = rng.randint(50, 120), rng.choice([1, 1, 2])
        self.rates = {"only": rng.choice([0.6, 0.85, 0.97, 0.97])}
        self.stops_early, self.has_build_version = rng.random() < 0.3, rng.random() < 0.5
        self._options["cache"] = rng.choice(["trust", "verify"])
        self.faults = self._draw_faults(3)

    def _play(self):
        if self.stops_early:
            self._rules(early_stopping=True, early_stopping_seed=1)
        else:
            self._rules({"kind": "observed_count", "max_failures": self._most_failures})
        for fault in self.faults:
            self._attempt(fault)
        resumed = self._attempt().json
        if self.stops_early and any(row.cache.get("system_changed") for row in self._rows):
            return  # it drew a new order of cases, which no undisturbed run would take
        undisturbed = self._undisturbed([resumed["run_id"]])
        ours, theirs = (
            (
                each["decisions"],
                each["metrics"][0],
                each["exit_code"],
            )  # no latency is ever the same
            for each in (resumed, undisturbed)
        )
        assert ours == theirs, (ours, theirs)

    def _check_result(self, result):
        if result["status"] == "DECIDED":
            said = [self._model.said[each] for each in self._answers[result["run_id"]]]
            rate = sum(each.is_right for each in said) / len(said)
            assert abs(result["metrics"][0]["estimate"] - rate) < 1e-9, result["metrics"]
            assert rate > MINIMUM or result["exit_code"]


class Sweep(Trial):
    kind, command = "sweep", "sweep"
    ways = (("in process", 92), ("flow run", 8))

    def _choose(self, rng):
        self.size = rng.randint(40, 70)
        self.rates = {name: rng.choice([0.3, 0.9, 0.95]) for name in "abc"[: rng.randint(2, 3)]}
        self._options["cache"] = "trust"
        self.faults = self._draw_faults(2)

    def _play(self):
        self._rules()
        for fault in self.faults:
            self._attempt(fault)
        resumed = self._attempt().json
        undisturbed = self._undisturbed([each["run_id"] for each in resumed["variants"]])
        # Variants that tie are ranked by latency, which is never the same twice.
        ours, theirs = (
            {
                each["number"]: [each[p] for p in ("tied_with_best", "n_cases", "quality")]
                for each in sweep["variants"]
            }
            for sweep in (resumed, undisturbed)
        )
        assert ours == theirs, (ours, theirs)

    def _is_complete(self, result):
        rows = {row.id: row.completeness for row in self._rows}
        return all(rows[each["run_id"]] == "COMPLETE" for each in result["variants"])

    def _check_result(self, result):
        assert any(each["tied_with_best"] for each in result["variants"])


class BadSystem(Trial):
    """It is a hair below its minimum, and is run again and again in the hope of a pass."""

    kind, runs = "bad system", 4
    ways = (("in process", 99), ("flow run", 1))

    def _choose(self, rng):
        self.size = rng.randint(40, 60)
        self.stops_early, self.has_build_version = rng.random() < 0.5, rng.random() < 0.5
        self._error_rate = rng.choice([0, 0, 0.05])
        self.rates = {"only": (MINIMUM - 0.001) / (1 - self._error_rate)}
        self.faults = self._draw_faults(2) if rng.random() < 0.5 else []

    def _play(self):
        self._model.error_rate = self._error_rate
        self._model.latency_s *= bool(self.faults)
        self._rules(confidence_level=CONFIDENCE, early_stopping=self.stops_early)
        faults = self.faults + [None] * (self.runs - 1 - len(self.faults))
        if not self.has_build_version:  # with one, a later run makes too few calls to be struck
            self._rng.shuffle(faults)
        self._was_blocked = False
        codes = [self._attempt(fault).code for fault in [*faults, None]]
        self.exited_0 = 0 in codes if self.has_build_version else codes[-1] == 0

    def _check_result(self, result):
        self._was_blocked &= not result["cache"]["system_changed"]
        if self.has_build_version and not result["exit_code"]:
            assert not self._was_blocked, "a blocked build passed on a retry"
        self._was_blocked |= bool(result["exit_code"])
