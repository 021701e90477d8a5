"""Digests, which key everything that is stored."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from embench.files import cache_root, read_json, write_json


def digest_of(value: Any) -> str:
    """128 bits of the SHA-256 of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def stamp(path: Path) -> str:
    return stamp_of(path.stat())


def stamp_of(status: os.stat_result) -> str:
    """Changes when the file does. The change time catches copies that keep the modified time."""
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}-{status.st_ino}"


def file_digest(path: Path) -> str:
    """The SHA-256 of a large file, remembered for as long as the file is untouched."""
    key = digest_of([str(path.resolve()), stamp(path)])
    note = cache_root() / "notes" / "digests" / f"{key}.json"
    digest: str | None = read_json(note)
    if digest is None:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        write_json(note, digest)
    return digest


def folder_digests(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in files}
