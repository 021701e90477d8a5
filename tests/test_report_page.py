"""The page, driven in headless Chromium."""

import shutil

import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright

from embench import reporting, synthetic
from embench.results import Results
from stored import add_cell, add_corpus, add_features, model

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")

expect.set_options(timeout=60_000)

SCRIPT = "</script><img src=x onerror=window.ran=1>"
LINK = '<a href="x">%{x}</a> & <b>b'
QUIET = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def visit(browser):
    """Open a report offline. Any error in its console, or any request, fails the test."""
    context = browser.new_context(offline=True, viewport={"width": 1200, "height": 800})
    page, faults, requests = context.new_page(), [], []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("request", lambda request: requests.append(request.url))

    def go(folder):
        page.goto((folder / "index.html").as_uri())
        return page

    yield go
    assert page.evaluate("window.ran") is None
    assert faults == []
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    context.close()


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    def edit(clips):
        return clips.assign(file=LINK + clips["file"], age=(clips.index // 3).astype(str))

    results = Results(tmp_path_factory.mktemp("page"))
    corpus = add_corpus(results, SCRIPT, each=6, classes=(SCRIPT, LINK, "=1+1"), edit=edit)
    layered = model(LINK, n_layers=4)
    add_features(results, corpus, layered)
    add_cell(results, corpus, layered, 0.95, layer="best")
    add_cell(results, corpus, model("tuned", features=None), 0.6, head="conlearnnet", vectors=True)
    add_cell(results, corpus, "weak", 0.05)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reporting, "write_figures", lambda *_: None)
        reporting.write_report(results, results.cells())
    return results.report


def test_tables_sort_filter_and_switch(visit, report):
    page = visit(report)
    board = page.locator("#leaderboard .table").first
    models = board.locator("tbody tr:visible td:nth-child(2)")
    expect(models).to_have_text([LINK, "tuned", "weak"])
    for expected in ([LINK, "tuned", "weak"], ["weak", "tuned", LINK]):
        board.get_by_role("button", name="WA").click()
        expect(models).to_have_text(expected)
    board.get_by_label("Filter rows").fill("LINEAR last")
    expect(models).to_have_text(["weak"])

    matrix = page.locator("#errors .confusion:visible")
    before = matrix.inner_text()
    assert SCRIPT in before
    page.locator("#errors").get_by_label("Row", exact=False).first.select_option(index=2)
    expect(matrix).not_to_have_text(before, use_inner_text=True)
    expect(page.locator("#answer h3")).to_have_text(SCRIPT)
    expect(page.locator("main img, main a")).to_have_count(0)


def test_the_tsne_recolours_and_names_files_on_hover(visit, report):
    explorer = visit(report).locator(".explorer")
    legend = explorer.locator(".legendtext")
    expect(legend).to_have_text(sorted([SCRIPT, LINK, "=1+1"]))
    explorer.get_by_label("Colour by").select_option("sex")
    expect(legend).to_have_text(["female", "male"])
    points = explorer.locator(".scatterlayer .point")
    expect(points).to_have_count(60)
    assert len(set(points.evaluate_all("all => all.map(point => point.style.fill)"))) == 2
    points.first.hover(force=True)
    expect(explorer.locator(".hovertext")).to_contain_text(LINK + SCRIPT)
    explorer.get_by_label("Colour by").select_option("age")
    expect(explorer.locator(".colorbar")).to_have_count(1)
    explorer.get_by_label("t-SNE of").select_option(index=1)
    expect(explorer.locator(".gtitle")).to_have_text([f"Fold {n}" for n in range(1, 6)])


def test_the_page_fits_a_phone(visit, report):
    page = visit(report)
    expect(page.locator("#layers .legendtext")).to_have_text([LINK])
    page.set_viewport_size({"width": 375, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 375")
    score = page.locator("#leaderboard tbody td:nth-child(5)").first.bounding_box()
    assert score["x"] + score["width"] <= 375


def test_hard_clips_play_when_audio_is_asked_for(visit, cli, tmp_path, monkeypatch):
    # Each class is the same sort of sound, so some clips are bound to be taken for the other.
    for seed in range(20):
        path = tmp_path / "voices" / f"class-{seed % 2}" / f"{seed}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, synthetic.speech_like(seed, 0.5), 16_000)
    monkeypatch.setattr(reporting, "write_figures", lambda *_: None)
    cli("run-matrix", "--ptm", "mfcc", "--corpus", "voices", "--head", "linear")
    assert "index.html" in cli("report", "--audio").stdout
    player = visit(tmp_path / "results" / "report").locator("#errors audio").first
    seconds = player.evaluate(
        "audio => new Promise(done => { audio.onloadedmetadata = () => done(audio.duration);"
        "audio.onerror = () => done(0); audio.preload = 'auto'; audio.load(); })"
    )
    assert seconds == pytest.approx(0.5, abs=0.01)
    shutil.rmtree(tmp_path / "voices")
    assert "not on this machine" in cli("report", "--audio", code=1).stderr
