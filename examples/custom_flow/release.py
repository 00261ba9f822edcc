"""Evaluate a build, and deploy it if the gate allows. Run it in a project's folder."""

import sys

from prefect import flow, task

from oloproof_flows import (
    Blocked,
    execute,
    final_state,
    gate,
    judge,
    metrics,
    next_shards,
    open_run,
    reuse,
)


@task
def deploy(version: str) -> None:
    print(f"deploying {version}")


@flow
def release(version: str):
    with open_run("oloproof.yaml", system_version=version) as run:
        reuse(run)
        # Shards overlap, and with `early_stopping: true` the loop ends once the rules are settled.
        for shard in next_shards(run):
            executed = execute.submit(shard)
            run.track(executed, judge.submit(shard, wait_for=[executed]))
        result = gate(run, metrics(run))
    if result.allowed:
        deploy(version)
    return final_state(result)


if __name__ == "__main__":
    try:
        print(release(sys.argv[1]).status)
    except Blocked as blocked:
        print(blocked, file=sys.stderr)
        sys.exit(blocked.result.exit_code)
