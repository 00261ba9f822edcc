# `oloproof serve` serves these deployments with no further setup. With a worker instead:
#   prefect work-pool create oloproof --type process
#   prefect deploy --all
#   prefect worker start --pool oloproof
name: "PROJECT_NAME"

# Workers run in this folder. For a worker on another machine, use a git_clone pull step.
build:
  - prefect.deployments.steps.run_shell_script: {id: here, script: pwd, stream_output: false}
pull:
  - prefect.deployments.steps.set_working_directory: {directory: "{{ here.stdout }}"}

definitions:
  work_pool: &work_pool
    name: oloproof
    job_variables:
      env: {DO_NOT_TRACK: "1", PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"}

deployments:
  - name: PROJECT_NAME-nightly
    entrypoint: oloproof_flows.evaluation.nightly
    parameters: {config: oloproof.yaml}
    schedules:
      - {cron: "0 2 * * *", timezone: UTC}
    # Only this deployment may drop a run: a night that is late has no value of its own.
    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}
    tags: [oloproof-PROJECT_NAME]
    work_pool: *work_pool

  - name: PROJECT_NAME-on-demand
    entrypoint: oloproof_flows.evaluation.evaluate
    parameters: {config: oloproof.yaml, outage_wait_s: 120}
    tags: [oloproof-PROJECT_NAME]
    work_pool: *work_pool

  - name: PROJECT_NAME-regate
    entrypoint: oloproof_flows.evaluation.regate
    parameters: {config: oloproof.yaml}
    tags: [oloproof-PROJECT_NAME]
    work_pool: *work_pool
