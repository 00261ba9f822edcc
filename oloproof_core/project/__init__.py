"""A project: oloproof.yaml, checked and loaded."""

from oloproof_core.project.loaded import Project
from oloproof_core.project.settings import ProjectSettings, dataset_rows

__all__ = ["Project", "ProjectSettings", "dataset_rows"]
