"""A view on a terminal, or in a log."""

import io
from typing import TextIO

from rich.box import SIMPLE_HEAD
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from oloproof_core.reports.blocks import (
    Cell,
    Notes,
    Table,
    Toned,
    View,
    printable,
    shortened,
    text_of,
)
from oloproof_core.reports.view import view_of
from oloproof_core.results import Result

_STYLES = {"good": "bold green", "bad": "bold red", "unsure": "bold yellow", "plain": "bold"}
_LOG_WIDTH = 160
GAP = 3


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich exits 1 when the reader has gone, and 1 means FAIL."""
        self.quiet = True
        raise BrokenPipeError


def console_for(file: TextIO) -> Console:
    return _Console(file=file, width=None if file.isatty() else _LOG_WIDTH, highlight=False)


def draw(view: View, console: Console) -> None:
    console.print(_text(view.headline), soft_wrap=True)
    for line in view.summary:
        console.print(_text(line), soft_wrap=True)
    for block in map(shortened, view.blocks):
        console.print()
        if isinstance(block, Notes):
            console.print(_text(Toned(block.title, "plain")))
            for note in block.lines:
                console.print(_text(f"  {text_of(note)}"), soft_wrap=True)
        else:
            _draw_table(block, console)


def as_plain_text(result: Result) -> str:
    draw(view_of(result), console_for(buffer := io.StringIO()))
    return buffer.getvalue()


def _draw_table(table: Table, console: Console) -> None:
    rows = [[_text(cell) for cell in row] for row in table.rows]
    columns = zip(map(Text, table.columns), *rows, strict=True)
    widths = [max(cell_len(cell.plain) for cell in column) for column in columns]
    if sum(widths) + GAP * (len(widths) - 1) <= console.width:
        drawn = RichTable(*table.columns, box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for row in rows:
            drawn.add_row(*row)
        console.print(drawn)
        return
    # Too wide: a record for each row, so that no name or reason code is broken in two.
    console.print(_text(Toned(table.title, "plain")))
    for first, second, *rest in rows:
        console.print(Text("  ").join([Text(), first, second]), soft_wrap=True)
        for name, cell in zip(table.columns[2:], rest, strict=True):
            console.print(Text.assemble("    ", (f"{name}: ", "dim"), cell), soft_wrap=True)


def _text(cell: Cell) -> Text:
    if isinstance(cell, Toned):
        return Text(printable(cell.text), style=_STYLES[cell.tone])
    return Text(printable(text_of(cell)))
