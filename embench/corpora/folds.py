"""Folds that others have made: a user's file, or EmoBox's."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from embench.corpora.folders import official_stem
from embench.corpora.manifest import FILE_HEADERS, refuse_rows
from embench.corpora.tidy import recording_of
from embench.downloads import Download, under
from embench.errors import UserError
from embench.tables import NoHeader, header_key, read_table
from embench.types import Array, Corpus

ALWAYS_TRAINS = -1

_FOLD_HEADERS = ("test_fold", "testfold", "fold")
_DATA = Path(__file__).with_name("data")
_EMOBOX = (
    "https://raw.githubusercontent.com/emo-box/EmoBox/08280f279d47fb55d2c614061c70523d0a338d6b/data"
)


def read_folds(path: Path, corpus: Corpus) -> Array:
    """Each clip's test fold, counted from 0, from a table with `file` and `test_fold`."""
    path = Path(path)
    needs = "A folds file has the columns `file` and `test_fold`."
    try:
        table = read_table(path, [*FILE_HEADERS, *_FOLD_HEADERS])
    except NoHeader as error:
        raise UserError(f"{error} {needs}") from None

    def column(usual: Iterable[str]) -> pd.Series:
        fitting = [header for header in table if header_key(header) in usual]
        if len(fitting) != 1:
            raise UserError(f"{path.name} has {', '.join(map(repr, table.columns))}. {needs}")
        return table[fitting[0]]

    files, names = column(FILE_HEADERS), column(_FOLD_HEADERS)
    refuse_rows(path, files[names == ""], "no fold", "Give one, or remove the row to always train.")
    sides = names[names.str.fullmatch("(?i)train(ing)?")]
    refuse_rows(path, sides, "not a test fold", "List test clips only; the others always train.")
    names = names.str.normalize("NFKC").str.casefold()
    names = names.str.replace(r"^0*(\d+)([.,]0+)?$", r"\1", regex=True)
    is_number = names.str.fullmatch(r"-1|\d+")
    if is_number.any():
        fix = "Give a whole number, or remove the row to always train."
        refuse_rows(path, names[~is_number], "not a fold's number, as the others are", fix)
    return _assign(path, files, names, corpus)


def emobox_folds(corpus: Corpus) -> Array:
    """Each clip's test fold in EmoBox, whose training lists are all the other clips."""
    name = f"emobox-{corpus.name}"
    covered = sorted(path.stem.removeprefix("emobox-") for path in _DATA.glob("emobox-*.txt"))
    if corpus.name not in covered:
        raise UserError(
            f"emobox-folds covers {', '.join(covered)}, not '{corpus.name}'. "
            "Choose another protocol, or give your own folds with --protocol folds=FILE."
        )
    folder = Download(_DATA / f"{name}.txt", under(_EMOBOX)).fetch(
        name,
        credit="Licence: MIT.\nPlease cite: Ma et al., EmoBox, arXiv:2406.07162.",
        fix="Give the folds as a table with --protocol folds=FILE.",
    )
    rows = {_stem(file): row for row, file in enumerate(corpus.table["file"])}
    folds = np.full(len(corpus.table), ALWAYS_TRAINS)
    for fold, path in enumerate(sorted(folder.glob("*/*/*.jsonl"))):
        stems = read_table(path)["wav"].map(_stem)
        if missing := [stem for stem in stems if stem not in rows]:
            raise UserError(
                f"EmoBox tests on clips that this {corpus.name} lacks, such as {missing[0]}. "
                "Use the whole corpus, without --drop, or choose another protocol."
            )
        folds[[rows[stem] for stem in stems]] = fold
    return folds


def match_files(names: Iterable[str], corpus: Corpus) -> list[int]:
    """Each name's row, by path or else by a unique base name; -1 where no one clip fits."""
    return [
        paths[0][0] if sum(map(len, paths)) == 1 else -1 for paths in _candidates(names, corpus)
    ]


def _stem(file: str) -> str:
    return official_stem(PurePosixPath(file).stem)


def _spelt(file: str) -> str:
    return unicodedata.normalize("NFC", file.replace("\\", "/")).removeprefix("./")


def _base(file: str) -> str:
    stem, dot, suffix = file.rpartition("/")[2].partition(".")
    return official_stem(stem) + dot + suffix


def _candidates(files: Iterable[str], corpus: Corpus) -> list[list[list[int]]]:
    """For each name, the rows of each path that it could mean. A recording means its segments."""
    by_path: dict[str, list[int]] = {}
    by_base: dict[str, dict[str, list[int]]] = {}
    for row, file in enumerate(map(_spelt, corpus.table["file"])):
        for name in {file, recording_of(file)}:
            by_path.setdefault(name, []).append(row)
            by_base.setdefault(_base(name), {})[name] = by_path[name]

    def find(file: str) -> list[list[int]]:
        parts = file.split("/")
        for first in range(len(parts)):  # the path may start above the corpus's folder
            if rows := by_path.get("/".join(parts[first:])):
                return [rows]
        return list(by_base.get(_base(file), {}).values())

    return [find(_spelt(file)) for file in files]


def _assign(path: Path, files: pd.Series, names: pd.Series, corpus: Corpus) -> Array:
    found = _candidates(files, corpus)
    counts = np.array([len(paths) for paths in found])
    refuse_rows(path, files[counts == 0], f"no such clip in {corpus.name}", "Correct or remove it.")
    refuse_rows(path, files[counts > 1], "several clips have that name", "Give its folder too.")
    # Ordered by length first, so that fold 10 follows fold 9. -1 is scikit-learn's "always trains".
    order = sorted(set(names) - {"-1"}, key=lambda name: (len(name), name))
    if not order:
        raise UserError(f"{path.name} lists no test clip. Add a row for each.")
    numbers = names.map({name: fold for fold, name in enumerate(order)} | {"-1": ALWAYS_TRAINS})
    folds = np.full(len(corpus.table), ALWAYS_TRAINS)
    for (rows,), number in zip(found, numbers, strict=True):
        folds[rows] = number
    torn = [(folds[rows] != number).any() for (rows,), number in zip(found, numbers, strict=True)]
    refuse_rows(path, files[torn], "a later row gives it another fold", "Keep one of them.")
    return folds
