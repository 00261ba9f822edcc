"""CSV, written for and read back from a spreadsheet."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path

from oloproof_core.config.files import create_text, open_text
from oloproof_core.config.limits import MB
from oloproof_core.datasets.rows import Row
from oloproof_core.errors import ConfigError

_CELL_CHARS = 32_000  # a spreadsheet spills a longer cell into the rows below
_TITLE_ROWS = 20


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[str]]) -> int:
    count = 0
    with create_text(path) as file:
        file.write("\ufeff")  # without it, Excel does not read UTF-8
        writer = csv.writer(file)
        writer.writerow(header)
        for row in rows:
            writer.writerow(map(_inert, row))
            count += 1
    return count


def read_table(path: Path, required: Sequence[str]) -> Iterator[Row]:
    """The rows below the first line that names the required columns, in any case or spacing."""
    csv.field_size_limit(10 * MB)
    with open_text(path) as file:
        above, header, delimiter = _find_header(path, file, required)
        reader, line = csv.reader(file, delimiter=delimiter, strict=True), above + 1
        try:
            for cells in reader:
                if any(cell.strip() for cell in cells[len(header) :]):
                    raise ConfigError(f"{path}:{line}: this row has more cells than the header.")
                if any(cell.strip() for cell in cells):
                    yield Row(str(path), line, dict(zip_longest(header, cells, fillvalue="")))
                line = above + reader.line_num + 1
        except csv.Error as error:
            raise ConfigError(f"{path}:{line}: not valid CSV: {error}.") from None


def _find_header(
    path: Path, lines: Iterable[str], required: Sequence[str]
) -> tuple[int, list[str], str]:
    for number, line in enumerate(islice(lines, _TITLE_ROWS), start=1):
        for delimiter in ",;\t":
            names = [name.strip().strip('"').strip().lower() for name in line.split(delimiter)]
            if all(names.count(name) == 1 for name in required):
                return number, names, delimiter
    raise ConfigError(
        f"{path}: no header row names the columns {' and '.join(required)}, once each."
    )


def _inert(text: str) -> str:
    text = text.replace("\0", r"\x00")
    if len(text) > _CELL_CHARS:
        text = f"{text[:_CELL_CHARS]}… [cut]"
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
