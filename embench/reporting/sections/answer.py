"""The answer in plain sentences, and the leaderboards behind it."""

from collections.abc import Sequence

from markupsafe import Markup

from embench import published
from embench.leaderboard.ranking import Board, by_corpus, ranks_across, recipe
from embench.leaderboard.scoring import Row
from embench.leaderboard.terminal import counted, standing
from embench.reporting import blocks
from embench.reporting.blocks import Block, Datum, Group, Section, Table, Text
from embench.results import EMOTION
from embench.uncertainty import MIN_SPEAKERS

_TIES_NAMED = 3


def answer(boards: Sequence[Board]) -> Section:
    cards = [_card(alike) for alike in by_corpus(board for board in boards if board.ranked)]
    return Section("answer", "The answer", "", [Group("", cards, "columns")] if cards else [])


def _card(boards: Sequence[Board]) -> Group:
    board, cell, leader = boards[0], boards[0].cell, boards[0].first
    task = "" if board.is_plain else f" ({board.title})"
    heard = " on speakers it has never heard" if cell.speakers_apart else ""
    opening = Markup(
        "<b>{}</b> {}{}, with a UAR of <b>{:.1f}%</b>{} "
        "(95% interval {:.1f} to {:.1f}; chance is {:.1f})."
    ).format(
        *(leader.name, "leads" if len(board.ranked) > 1 else "is the only row", task),
        *(leader.uar.value, heard, leader.uar.low, leader.uar.high, board.chance),
    )
    texts = [Text(opening), *map(Text, _ties(board))]
    texts += [Text(warning, "warning") for warning in _warnings(board)]
    others = [
        f"Under {other.cell.protocol}, {other.first.name} "
        f"{'leads with' if len(other.ranked) > 1 else 'scores'} {other.first.uar.value:.1f}."
        for other in boards[1:]
        if other.is_plain
    ]
    scope = f"{counted(len(board.ranked), 'row')} under {cell.protocol}. {_scope(board)}"
    return Group(board.corpus_title, [*texts, Text(" ".join([scope, *others]), "note")], "card")


def _ties(board: Board) -> list[str]:
    if len(board.ranked) == 1:
        return []
    rivals = [row.name for row in board.tied if row is not board.first]
    if not rivals:
        behind = board.first.uar.value - board.ranked[1].uar.value
        return [
            f"No other row ties with it: the next, {board.ranked[1].name}, is {behind:.1f} points "
            f"behind. The leader {_cost(board.first)}."
        ]
    names = rivals[:_TIES_NAMED]
    if others := rivals[_TIES_NAMED:]:
        names.append(f"{len(others)} more" if len(others) > 1 else others[0])
    cheapest = board.cheapest
    who = Markup("the leader itself")
    if cheapest is not board.first:
        who = Markup("<b>{}</b>, at {:.1f}%").format(cheapest.name, cheapest.uar.value)
    return [
        f"{counted(len(rivals), 'other row')} cannot be told from it: {blocks.listed(names)}.",
        Markup("The cheapest of the tied rows is {}. It {}.").format(who, _cost(cheapest)),
    ]


def _cost(row: Row) -> str:
    size = blocks.short(row.parameters) if row.parameters else "no"
    speed = f" and runs at {blocks.short(row.speed)}× real time" if row.speed else ""
    return f"has {size} extractor parameters{speed}"


def _warnings(board: Board) -> list[str]:
    cell, warnings = board.cell, []
    if cell.corpus.synthetic:
        warnings.append("This speech is synthetic. Its scores say nothing about real voices.")
    if not cell.speakers_apart and cell.target == EMOTION:
        warnings.append(
            "These folds do not keep speakers apart, so the scores may overstate what a new "
            "speaker would get."
        )
    if board.first.uar.low <= board.chance:
        warnings.append("No row is clearly better than guessing.")
    return warnings


def _scope(board: Board) -> str:
    cell, tested = board.cell, board.first.tested
    clips = counted(len(tested.clips), "clip")
    if "speaker" in tested.clips:
        clips += f" of {counted(tested.clips['speaker'].nunique(), 'speaker')}"
    sentences = [f"{clips} in {len(cell.classes)} classes."]
    if cell.corpus.n_skipped:
        sentences.append(f"Left out: {counted(cell.corpus.n_skipped, 'unreadable clip')}.")
    if tested.units.kind == "speakers":
        sentences.append("Intervals resample speakers.")
    elif cell.target == "speaker":
        sentences.append("Intervals resample clips, since the speakers are the classes.")
    else:
        reason = "unknown" if tested.speakers is None else f"fewer than {MIN_SPEAKERS}"
        sentences.append(
            f"Speakers are {reason}, so intervals and ties resample clips, "
            "and understate the doubt about new speakers."
        )
    return " ".join(sentences)


def leaderboards(boards: Sequence[Board]) -> Section:
    groups: list[Block] = []
    for first, *rest in by_corpus(board for board in boards if board.ranked):
        folded = {board: Group(board.title, _board(board), "folded") for board in rest}
        groups.append(Group(first.title, _board(first)))
        groups += [group for board, group in folded.items() if board.is_plain]
        if others := [group for board, group in folded.items() if not board.is_plain]:
            title = f"{first.corpus_title}, other targets, conditions and training corpora"
            groups.append(Group(title, others, "folded"))
    return Section(
        "leaderboard",
        "Leaderboard",
        "UAR is the mean recall of the classes, WA the share of clips that are right, and F1 the "
        "mean F1 of the classes: all in percent, with 95% intervals. Shaded rows (*) cannot be "
        "told from the best. Each table holds only rows with the same clips and folds.",
        groups + _mean_ranks(boards),
        "Only a sweep of layers has run, and that is never ranked. Add --layer best.",
    )


def _board(board: Board) -> list[Block]:
    start, end = blocks.span_of([row.uar for row in board.ranked])
    seeded = any(row.seed_spread is not None for row in board.ranked)
    quoted = any(published.counterpart(row.cell) for row in board.ranked)
    columns = ["#", *blocks.RECIPE_COLUMNS, "UAR", f"UAR from {start} to {end}", "WA", "F1"]
    rows = [
        [
            Datum(standing(board.rank(row), row in board.tied), board.rank(row)),
            *blocks.named(recipe(row), _tag(board, row)),
            blocks.scored(row.uar),
            blocks.bar(row.uar, start, end),
            blocks.scored(row.scores["wa"]),
            blocks.scored(row.scores["macro_f1"]),
            *[_spread(row)] * seeded,
            *[_quote(row)] * quoted,
        ]
        for row in board.ranked
    ]
    columns += ["SD over seeds"] * seeded + ["Published"] * quoted
    marked = [index for index, row in enumerate(board.ranked) if row in board.tied]
    shared = "" if board.cell.speakers_apart else " The folds do not keep speakers apart."
    note = f"{_scope(board)}{shared} Chance is {board.chance:.1f}."
    if quoted and published.differences(board.cell, board.first.tested.n_in_corpus):
        note += " The published scores are for other clips than these."
    return [Table(columns, rows, note=note, marked=marked, style="board")]


def _tag(board: Board, row: Row) -> str:
    return "cheapest" if len(board.tied) > 1 and row is board.cheapest else ""


def _spread(row: Row) -> Datum:
    if row.seed_spread is None:
        return blocks.NOTHING
    return Datum(f"{row.seed_spread:.1f}", row.seed_spread, f"{len(row.predictions)} seeds")


def _quote(row: Row) -> Datum:
    score = published.counterpart(row.cell)
    if score is None:
        return blocks.NOTHING
    measure = "UAR" if score.uar else "WA"
    return Datum(f"{score.score:.1f}", score.score, f"{measure}, {score.head}, {score.source.name}")


def _mean_ranks(boards: Sequence[Board]) -> list[Block]:
    groups: list[Block] = []
    for protocol, ranks in ranks_across(boards).items():
        means = ranks.mean(axis=1).sort_values(kind="stable")
        rows = [
            [
                *blocks.named(key),
                blocks.number(mean),
                *(blocks.number(r, "g") for r in ranks.loc[key]),
            ]
            for key, mean in means.items()
        ]
        note = "The rows that ran on every one of these corpora, ranked among themselves by UAR."
        corpora = [board.corpus_title for board in ranks.columns]
        table = Table([*blocks.RECIPE_COLUMNS, "Mean rank", *corpora], rows, note=note)
        title = f"Mean rank across corpora, {protocol}"
        groups.append(Group(title, [table], "folded" if groups else ""))
    return groups
