"""Fetches a list of files into the cache, with checksums and retries, keeping what arrives."""

import os
import shutil
import threading
import time
import zipfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote, urlsplit

from embench.errors import UserError
from embench.files import atomic, cache_root, read_json, write_json
from embench.identity import digest_of, stamp
from embench.messages import progress, say

MAX_BYTES = 20_000_000_000  # of one file, and of one archive's contents

_PAUSES = (0.5, 2.0)  # seconds before each further try
_MAX_PAUSE = 60  # however long a busy server asks for
_TIMEOUT = (5, 30)  # seconds to connect, and without a byte
_CONNECTIONS = 8
_WORTH_RETRYING = (408, 429, 500, 502, 503, 504)

Addresses = Callable[[str], Sequence[str]]


@dataclass(frozen=True)
class Download:
    """The files of one corpus. Those that end in `.zip` are unpacked.

    `checksums` is a file as `sha256sum` writes it; `md5:` may precede a digest. `addresses` gives
    the URLs of a file in that list, to be tried in turn.
    """

    checksums: Path
    addresses: Addresses

    def is_whole(self, name: str) -> bool:
        """Whether all files are in the cache, untouched since their checksums were compared."""
        noted = read_json(_folder(name) / ".verified")
        return noted is not None and noted == self._state(name)

    def fetch(self, name: str, *, credit: str, fix: str) -> Path:
        """The folder with the files. `fix` tells a user what to do if they cannot be had."""
        folder = _folder(name)
        if self.is_whole(name):
            return folder
        from filelock import FileLock

        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            if not self.is_whole(name):
                say(f"Downloading {name} into {folder}\n{credit}")
                try:
                    _fetch_all(name, self._listed(name), self._addresses(name))
                except _Failed as cause:
                    raise UserError(
                        f"Could not download {name}: {cause}. What arrived is kept, so the same "
                        f"command resumes. {fix}"
                    ) from None
                write_json(folder / ".verified", self._state(name))
        return folder

    def _list(self, name: str) -> str:
        folder = os.environ.get("EMBENCH_CHECKSUMS")
        own = Path(folder, f"{name}.txt") if folder else None
        return (own if own and own.is_file() else self.checksums).read_text(encoding="utf-8")

    def _listed(self, name: str) -> dict[str, str]:
        lines = [line.partition(" ") for line in self._list(name).splitlines() if line.strip()]
        return {file.strip(" *"): checksum for checksum, _, file in lines}

    def _addresses(self, name: str) -> Addresses:
        mirror = os.environ.get("EMBENCH_MIRROR")
        return under(f"{mirror.rstrip('/')}/{name}") if mirror else self.addresses

    def _state(self, name: str) -> str:
        folder = _folder(name)
        stamps = sorted(stamp(path) for path in folder.rglob("[!.]*") if path.is_file())
        return digest_of([self._list(name), stamps])


def under(base: str) -> Addresses:
    """Files that lie under one URL."""
    return lambda file: [f"{base}/{quote(file)}"]


def dataverse(server: str, doi: str) -> Addresses:
    """Files of a Dataverse data set. Unlike pooch's own, this asks for their list only once."""

    @cache
    def numbers() -> dict[str, int]:
        import requests

        url = f"{server}/api/datasets/:persistentId/"
        response = requests.get(url, params={"persistentId": doi}, timeout=_TIMEOUT)
        response.raise_for_status()
        try:
            files = response.json()["data"]["latestVersion"]["files"]
            return {file["dataFile"]["filename"]: file["dataFile"]["id"] for file in files}
        except (ValueError, KeyError, TypeError):
            raise _Failed(f"{server} sent no list of files") from None

    def addresses(file: str) -> list[str]:
        if file not in numbers():
            raise _Failed(f"{server} does not list {file}")
        return [f"{server}/api/access/datafile/{numbers()[file]}"]

    return addresses


class _Failed(Exception):
    """The message is the cause."""


def _folder(name: str) -> Path:
    return cache_root() / "corpora" / name


def _inside(folder: Path, name: str) -> Path:
    parts = PurePosixPath(name.replace("\\", "/")).parts
    if not parts or parts[0].startswith("/") or ".." in parts or ":" in parts[0]:
        raise _Failed(f"refused {name!r}, which would land outside the corpus's folder")
    return folder.joinpath(*parts)


def _fetch_all(name: str, checksums: dict[str, str], addresses: Addresses) -> None:
    import pooch
    import requests

    folder = _folder(name)
    stopped = threading.Event()
    failures: list[_Failed] = []
    with progress(f"Downloading {name}", len(checksums)) as advance, requests.Session() as session:

        def fetch(file: str) -> None:
            if stopped.is_set():
                return
            path, checksum = _inside(folder, file), checksums[file]
            try:
                if path.exists() and pooch.hashes.hash_matches(path, checksum):
                    advance(1)
                else:
                    _with_retries(
                        file, lambda: _transfer(session, addresses(file), path, checksum, advance)
                    )
            except _Failed as failure:
                failures.append(failure)
                if len(failures) >= _CONNECTIONS:  # the fault is not with single files
                    stopped.set()
                return
            if path.suffix == ".zip":
                _unpack(path, folder)

        first, *rest = checksums
        fetch(first)  # alone and in this thread, so that Ctrl-C stops a large archive at once
        if not failures:
            with ThreadPoolExecutor(_CONNECTIONS) as pool:
                try:
                    list(pool.map(fetch, rest))
                finally:
                    stopped.set()
    if failures:
        raise failures[0]


def _with_retries(file: str, attempt: Callable[[], None]) -> None:
    import requests

    for pause in (*_PAUSES, None):
        try:
            return attempt()
        except requests.HTTPError as error:
            answer = error.response
            cause = f"{urlsplit(answer.url).hostname} answered {answer.status_code} for {file}"
            if answer.status_code not in _WORTH_RETRYING:
                break
            if pause and (asked := answer.headers.get("Retry-After", "")).isdecimal():
                pause = min(int(asked), _MAX_PAUSE)
        except requests.RequestException as error:
            cause = f"the connection failed or broke off at {file} ({type(error).__name__})"
            if isinstance(error, requests.ConnectTimeout):
                break
        except _WrongChecksum:
            cause = f"{file} arrived with a wrong checksum"
        if pause:
            time.sleep(pause)
    raise _Failed(cause)


class _WrongChecksum(Exception):
    pass


def _transfer(
    session: Any, urls: Sequence[str], path: Path, checksum: str, advance: Callable[[float], None]
) -> None:
    import pooch

    for url in urls:
        response = session.get(url, stream=True, timeout=_TIMEOUT)
        if response.status_code != 404:
            break
        response.close()
    shown = 0.0
    try:
        with response, atomic(path) as partial:
            response.raise_for_status()
            length = int(response.headers.get("Content-Length", 0)) or MAX_BYTES
            with partial.open("wb") as file:
                for chunk in response.iter_content(1 << 18):
                    file.write(chunk)
                    if file.tell() > MAX_BYTES:
                        raise _Failed(f"{path.name} is over {MAX_BYTES // 10**9} GB")
                    advance(len(chunk) / length)
                    shown += len(chunk) / length
            if not pooch.hashes.hash_matches(partial, checksum):
                raise _WrongChecksum
        advance(1)
    finally:
        advance(-shown)


def _unpack(archive: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(archive) as opened:
            members = [member for member in opened.infolist() if not member.is_dir()]
            targets = [_inside(folder, member.filename) for member in members]
            if sum(member.file_size for member in members) > MAX_BYTES:
                raise _Failed(f"{archive.name} unpacks to over {MAX_BYTES // 10**9} GB")
            for member, target in zip(members, targets, strict=True):
                with opened.open(member) as source, atomic(target) as partial:
                    with partial.open("wb") as file:
                        shutil.copyfileobj(source, file)
    except zipfile.BadZipFile:
        raise _Failed(f"{archive.name} is not a readable archive") from None
