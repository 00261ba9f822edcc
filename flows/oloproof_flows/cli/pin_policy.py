"""`oloproof pin-policy`."""

from contextlib import closing
from typing import Annotated

from oloproof_core.errors import ConfigError
from oloproof_flows.cli import options
from oloproof_flows.cli.options import Flag
from oloproof_flows.cli.output import (
    reporting_errors,
    say,
)
lazy from oloproof_core.config.policy import Policy, refuse_percent_margins
lazy from oloproof_core.jsondata import pick
lazy from oloproof_core.push.client import Connection
lazy from oloproof_core.reports.blocks import printable
lazy from oloproof_core.reports.wording import counted
lazy from oloproof_core.store.lookup import policy_source, project_name, read_config
lazy from oloproof_flows.cloud.pinning import pin_setup

_ACCEPT = "A run that differs is withheld until you accept it: oloproof accept RUN"


def pin_policy(
    require_runner: Annotated[
        bool | None, Flag(help="Count only runs that a registered runner signed.")
    ] = None,
    config: options.Config = options.DEFAULT_CONFIG,
    policy: options.Policy = None,
) -> None:
    """Have the workspace decide this project's runs under release.yaml. For an Owner or Admin.

    The first time, it also pins the suite, evaluators and metrics in the project's files.
    """
    with reporting_errors():
        source = read_config(config)
        written = policy_source(source, policy)
        rules, metrics = written.validate(Policy), source.data.get("metrics") or ()
        quantiles = [pick(each, "id") for each in metrics if pick(each, "type") == "quantile"]
        refuse_percent_margins(written, quantiles)
        pin = {"project": project_name(config), "policy": rules.model_dump(mode="json")}
        with closing(Connection.signed_in()) as workspace:
            pinned = workspace.ask("PUT", "/api/policy", pin | {"requires_runner": require_runner})
            signed = " Only signed runs count." if pinned["requires_runner"] else ""
            print(f"Pinned the policy of {pin['project']} at {workspace.url}.{signed}")
            if difference := pinned["difference"]:
                print("Every run there is decided again, and any sign-off is void. What changed:")
                print(*map(printable, difference.splitlines()), sep="\n")
            elif difference is not None:
                print("It is the same as the one that was pinned.")
            if pinned["has_setup"]:
                print(f"The pinned suite, evaluators and metrics stay as they were. {_ACCEPT}")
                return
            if "system" not in source.data:
                print(f"A project of imported runs has no suite of its own to pin. {_ACCEPT}")
                return
            try:
                setup = pin_setup(workspace, source, rules, pinned["has_jobs"])
            except ConfigError as error:
                say(f"No suite or evaluator was pinned. {error}\n{_ACCEPT}")
                return
        names = ", ".join(spec.id for spec in (*setup.criteria, *setup.declared_metrics))
        print(f"Pinned its {counted(setup.n_cases, 'case')} and how they are measured: {names}.")
