"""What the extraction baselines share: the files of a table, read as mono at 16 kHz."""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr


def files(table: str) -> list[str]:
    with Path(table).open(newline="", encoding="utf-8") as lines:
        return [row["file"] for row in csv.DictReader(lines)]


def waves(table: str) -> Iterator[np.ndarray]:
    for file in files(table):
        channels, rate = soundfile.read(file, dtype="float32", always_2d=True)
        wave = channels.mean(axis=1)
        yield wave if rate == 16_000 else soxr.resample(wave, rate, 16_000)
