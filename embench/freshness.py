"""Keeps outdated cells off the leaderboard: those whose clips, labels, folds or weights changed."""

import functools
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from embench import evaluate, places, registry
from embench.dataset import Dataset
from embench.errors import UserError
from embench.identity import file_digest
from embench.messages import say
from embench.results import Cell, CorpusRecord, ModelRecord, Results
from embench.types import CorpusOptions


def current_cells(results: Results, opened: Mapping[str, Dataset] | None = None) -> list[Cell]:
    """Where a corpus or weights are not on this machine, their last known state counts."""
    corpora = {note["name"]: CorpusRecord(**note) for note in results.notes("corpora")}
    weights = {(note["corpus"], note["name"]): note["weights"] for note in results.notes("models")}

    @functools.cache
    def clips_now(name: str) -> str | None:
        if opened and name in opened:
            return opened[name].key
        if name not in corpora:
            return None
        try:
            corpus = places.corpus(corpora[name])
        except UserError as error:
            say(f"{name} no longer loads: {error}")
            return "broken"
        if corpus is None:
            return corpora[name].clips
        return Dataset(corpus.table, corpus, name, CorpusOptions()).key

    def change(cell: Cell) -> str | None:
        for corpus in filter(None, (cell.corpus, cell.train_corpus)):
            if clips_now(corpus.name) not in (None, corpus.clips):
                return f"the corpus {corpus.name}"
        for model in cell.models:
            noted = weights.get((cell.corpus.name, model.name), model.weights)
            if noted != model.weights or _model_changed(model):
                return f"the model {model.name}"
        if _folds_changed(cell):
            return cell.protocol
        if cell.evaluation != evaluate.VERSION:
            return "the way that heads are tuned"
        return f"the head {cell.head}" if _head_changed(cell) else None

    cells = results.cells()
    changes = [change(cell) for cell in cells]
    for what, count in Counter(filter(None, changes)).items():
        say(f"{count} row(s) are left out, since {what} has changed. run-matrix scores them anew.")
    return [cell for cell, changed in zip(cells, changes, strict=True) if not changed]


def _model_changed(record: ModelRecord) -> bool:
    if not (spec := places.recall(record.source)):
        return False
    try:
        model = registry.model(spec)
        # Only weights on the disk are looked at: a hub's would need a request.
        is_other = places.is_path(record.source) and model.weights() != record.weights
    except UserError:
        return False
    return is_other or model.version != record.identity["version"]


def _folds_changed(cell: Cell) -> bool:
    if not cell.folds_file:
        return False
    path = Path(places.recall(cell.folds_file["source"]) or "")
    return path.is_file() and file_digest(path) != cell.folds_file["digest"]


def _head_changed(cell: Cell) -> bool:
    try:
        return registry.head(cell.head).identity() != cell.head_identity
    except UserError:
        return False  # a plug-in that is not installed here
