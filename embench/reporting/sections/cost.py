"""What each row costs, against what it scores."""

import math
from collections.abc import Callable, Sequence

from embench.leaderboard.ranking import Board, grouped, recipe
from embench.leaderboard.scoring import Row
from embench.reporting import blocks
from embench.reporting.blocks import Chart, Datum, Group, Picker, Section, Series, Table


def cost(boards: Sequence[Board]) -> Section:
    groups = [
        Group(board.title, [Group("", cost_charts(board), "columns"), _table(board)])
        for board in boards
        if board.is_plain
    ]
    return Section(
        "cost",
        "Cost",
        "The plots show each model's best row, with its 95% interval. Speed is seconds of audio "
        "extracted in a second, as measured on the machine that extracted them.",
        [Picker("Corpus and protocol", groups)] if groups else [],
    )


def cost_charts(board: Board) -> list[Chart]:
    rows = [best for best, *_ in grouped(board.ranked, lambda row: row.cell.ptm).values()]
    charts = [
        _chart(rows, "Parameters, extractor and head", lambda r: r.parameters + r.head_parameters),
        _chart(rows, "Extraction speed (× real time)", lambda row: row.speed),
    ]
    return [chart for chart in charts if chart]


def _chart(rows: Sequence[Row], title: str, measure: Callable[[Row], float | None]) -> Chart | None:
    series = [
        Series(
            *(row.cell.ptm, look, [x], [row.uar.value]),
            low=[row.uar.low],
            high=[row.uar.high],
            hints=[f"{row.name}, {blocks.short(x)}"],
        )
        for look, row in enumerate(rows)
        if (x := measure(row))
    ]
    if not series:
        return None
    powers = [math.log10(one.x[0]) for one in series]
    decades = range(math.floor(min(powers) - 0.05), math.ceil(max(powers) + 0.05) + 1)
    return Chart(title, "UAR (%)", series, [(10.0**n, blocks.short(10.0**n)) for n in decades])


def _table(board: Board) -> Table:
    rows = [
        [
            *blocks.named(recipe(row), "fine-tuned" * row.fine_tuned),
            blocks.number(row.uar.value),
            Datum(blocks.short(row.parameters), row.parameters),
            Datum(blocks.short(row.head_parameters), row.head_parameters),
            blocks.count(row.width),
            Datum(f"{blocks.short(row.speed)}×", row.speed) if row.speed else blocks.NOTHING,
        ]
        for row in board.ranked
    ]
    columns = ["UAR", "Extractor parameters", "Head parameters", "Width", "Speed"]
    marked = [index for index, row in enumerate(board.ranked) if row in board.tied]
    return Table([*blocks.RECIPE_COLUMNS, *columns], rows, marked=marked, style="short")
