"""What was stored before the code came to give other numbers is not passed off as current."""

import pytest

from embench import evaluate, registry


@pytest.mark.parametrize(("kind", "name"), [("model", "mfcc"), ("head", "stack")])
def test_a_fitted_model_is_refused_under_another_version(cli, table, monkeypatch, kind, name):
    cli("fit", "--ptm", "mfcc", "--corpus", "demo", "--out", "model")
    monkeypatch.setattr(registry.plugin_class(kind, name), "version", 99)
    assert f"of {name}, and version 99" in cli("predict", "model", table.parent, code=1).stderr


def test_rows_leave_the_report_when_the_tuning_changes(cli, monkeypatch):
    cli("run-matrix", "--ptm", "mfcc", "--corpus", "demo", "--head", "stack")
    monkeypatch.setattr(evaluate, "VERSION", 99)
    assert "no current runs" in cli("report", code=1).stderr
