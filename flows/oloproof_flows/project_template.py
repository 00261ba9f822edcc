"""The files that `init` writes."""

from pathlib import Path

from oloproof_flows.names import slug

TEMPLATE = Path(__file__).with_name("template")


def template_files(project: str) -> dict[Path, str]:
    return {
        path.relative_to(TEMPLATE): path.read_text("utf-8").replace("PROJECT_NAME", slug(project))
        for path in sorted(TEMPLATE.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
