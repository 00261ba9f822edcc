"""Managed jobs: suites that run on the workspace's workers, as Prefect flow runs."""
