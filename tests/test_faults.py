"""Real processes are killed, starved and raced. Each ends with the result of an undisturbed run."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from embench import corpora, executors
from embench.synthetic import speech_like
from outcomes import assert_same_runs, board

BIN = Path(sys.executable).parent
MATRIX = ["run-matrix", "--ptm", "frail", "--head", "frail"]


class Sandbox:
    """A folder with its own cache and results, and the saboteur's plug-ins installed."""

    def __init__(self, folder, corpus):
        self.folder, self.corpus, self.results = folder, corpus, folder / "results"
        self.env = os.environ | {
            "PYTHONPATH": str(Path(__file__).with_name("saboteur")),
            "EMBENCH_CACHE": str(folder / "cache"),
            "SABOTAGE_LOG": str(folder / "calls"),
        }

    def start(self, *words, sabotage=None, **more):
        env = self.env | ({"SABOTAGE": sabotage} if sabotage else {})
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [BIN / words[0], *words[1:]],
            cwd=self.folder,
            env=env,
            start_new_session=True,
            **pipes,
            **more,
        )

    def matrix(self, *options, **more):
        options = options or ("--workers", "1")
        return self.start("embench", *MATRIX, "--corpus", self.corpus, *options, **more)

    def run(self, *options, code=0, **more):
        process = self.matrix(*options, **more)
        # The pipes close only once the workers are gone too.
        _, errors = process.communicate(timeout=25 if more.get("sabotage") else 120)
        assert process.returncode == code, errors
        assert "Traceback" not in errors
        return errors

    def calls(self, stage):
        return (self.folder / "calls").read_text().count(stage[0])


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """The demo's clips and, so that there are two jobs and windows, five minutes in one clip."""
    folder = tmp_path_factory.mktemp("undisturbed")
    clips = corpora.load("demo").table[["path", "label", "speaker"]].astype(str)
    soundfile.write(folder / "a-long.wav", np.tile(speech_like(0, 31), 10), 16000)
    clips.loc[len(clips)] = [str(folder / "a-long.wav"), "anger", "f1"]
    clips.to_csv(folder / "clips.csv", index=False)
    sandbox = Sandbox(folder, folder / "clips.csv")
    sandbox.run()
    return sandbox


@pytest.fixture
def sandbox(tmp_path, undisturbed):
    made = Sandbox(tmp_path, undisturbed.corpus)
    yield made
    assert_same_runs(made.results, undisturbed.results)


@pytest.mark.parametrize(
    ("stage", "call", "name", "code"),
    [
        ("extraction", 5, "SIGKILL", -9),
        ("extraction", 17, "SIGKILL", -9),  # in the long recording
        ("extraction", 5, "SIGINT", 130),
        ("training", 3, "SIGKILL", -9),
    ],
)
def test_a_kill_loses_only_the_work_in_hand(sandbox, undisturbed, stage, call, name, code):
    sandbox.run(sabotage=f"{stage} {call} {name} self", code=code)
    sandbox.run()
    assert sandbox.calls(stage) == undisturbed.calls(stage) + 1


@pytest.mark.parametrize(
    ("sabotage", "code"),
    [
        ("training 3 SIGKILL parent", -9),
        ("training 3 SIGINT group", 130),
        ("training 3 SIGKILL self", 1),
    ],
)
def test_workers_end_with_their_command(sandbox, sabotage, code):
    errors = sandbox.run("--workers", "2", sabotage=sabotage, code=code)
    assert code != 1 or "A worker process died" in errors
    sandbox.run()
    assert sandbox.calls("training") <= 7


@pytest.mark.parametrize("cut", [True, False])
def test_every_file_of_the_cache_is_damaged(sandbox, cut):
    sandbox.run("--workers", "1", "--results", "first")
    for path in filter(Path.is_file, (sandbox.folder / "cache").rglob("*")):
        if data := bytearray(path.read_bytes()):
            data[len(data) // 2] ^= 1
            path.write_bytes(data[: len(data) // 2] if cut else data)
    sandbox.run()


def test_a_full_disk(sandbox):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    sandbox.run(sabotage="extraction 3 SIGKILL self", code=-9)
    assert "The disk is full" in sandbox.run(preexec_fn=limit, code=1)
    assert not list(sandbox.folder.rglob("*.partial"))
    sandbox.run()


def test_two_commands_share_a_cache_and_a_results_folder(sandbox, undisturbed):
    both = [sandbox.matrix(), sandbox.matrix()]
    printed = [process.communicate(timeout=120)[0] for process in both]
    assert [process.returncode for process in both] == [0, 0]
    assert printed[0] == printed[1]
    assert sandbox.calls("extraction") == undisturbed.calls("extraction")


@pytest.mark.parametrize("stage", ["extraction", "training"])
def test_a_dask_cluster_outlives_a_killed_worker(sandbox, stage):
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    scheduler = sandbox.start("dask", "scheduler", *loopback, "--port", "0")
    processes = [scheduler]
    try:
        address = next(line.split()[-1] for line in scheduler.stderr if "Scheduler at" in line)
        worker = ["dask", "worker", address, *loopback, "--nthreads", "1", "--no-nanny"]
        processes += [sandbox.start(*worker, sabotage=f"{stage} 3 SIGKILL self") for _ in range(2)]
        sandbox.run("--scheduler", address)
        assert sorted(process.poll() or 0 for process in processes) == [-signal.SIGKILL, 0, 0]
        assert board(sandbox.results)["n_clips"].item() == 97
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def test_workers_divide_the_cores_and_the_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.setattr("loky.cpu_count", lambda: 8)

    def share():
        return os.environ["CUDA_VISIBLE_DEVICES"], os.environ["OMP_NUM_THREADS"]

    with executors.start_workers(2) as workers:
        assert {outcome for _, outcome in workers.run([share] * 2)} == {("3", "4"), ("5", "4")}
