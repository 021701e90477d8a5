"""Fetches a list of files into the cache, with checksums and retries, keeping what arrives."""

import os
import threading
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import quote, urlsplit

from embench.errors import UserError
from embench.files import atomic
from embench.messages import progress, say
from embench.shelf import Shelf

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
        return self._shelf(name).is_whole()

    def fetch(self, name: str, *, credit: str, fix: str) -> Path:
        """The folder with the files. `fix` tells a user what to do if they cannot be had."""
        shelf = self._shelf(name)
        mirror = os.environ.get("EMBENCH_MIRROR", "").rstrip("/")

        def fill() -> None:
            say(f"Downloading {name} into {shelf.folder}\n{credit}")
            try:
                _fetch_all(shelf, under(f"{mirror}/{name}") if mirror else self.addresses)
            except _Failed as cause:
                raise UserError(
                    f"Could not download {name}: {cause}. What arrived is kept, so the same "
                    f"command resumes. {fix}"
                ) from None

        return shelf.filled(fill)

    def _shelf(self, name: str) -> Shelf:
        folder = os.environ.get("EMBENCH_CHECKSUMS")
        own = Path(folder, f"{name}.txt") if folder else None
        checksums = own if own and own.is_file() else self.checksums
        return Shelf(name, source=checksums.read_text(encoding="utf-8"))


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


def _claim(shelf: Shelf, names: Iterable[str]) -> None:
    names = list(names)
    for name in names:
        path = PureWindowsPath(name)  # which takes both kinds of slash, and drives
        if path.anchor or ".." in path.parts:
            raise _Failed(f"refused {name!r}, which would land outside the corpus's folder")
    shelf.claim(names)


def _fetch_all(shelf: Shelf, addresses: Addresses) -> None:
    import requests

    lines = [line.partition(" ") for line in shelf.source.splitlines() if line.strip()]
    checksums = {file.strip(" *"): checksum for checksum, _, file in lines}
    _claim(shelf, checksums)
    stopped = threading.Event()
    failures: list[_Failed] = []

    def fetch(file: str) -> None:
        if stopped.is_set():
            return
        path = shelf.folder / file
        try:
            _with_retries(
                file,
                lambda: _retrieve(session, lambda: addresses(file), path, checksums[file], advance),
            )
        except _Failed as failure:
            failures.append(failure)
            if len(failures) >= _CONNECTIONS:  # the fault is not with single files
                stopped.set()

    with (
        progress(f"Downloading {shelf.name}", len(checksums)) as advance,
        requests.Session() as session,
        _pooch_silenced(),
        ThreadPoolExecutor(_CONNECTIONS) as pool,
    ):
        files = iter(checksums)
        fetch(next(files))  # alone and in this thread, so that Ctrl-C stops an archive at once
        try:
            list(pool.map(fetch, [] if failures else files))
        finally:
            stopped.set()
    if failures:
        raise failures[0]
    for file in checksums:
        if file.endswith(".zip"):
            _unpack(shelf, file)


@contextmanager
def _pooch_silenced() -> Iterator[None]:
    import pooch

    logger = pooch.get_logger()  # it would print a line for each of thousands of files
    before, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = before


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
        except ValueError:  # from pooch
            cause = f"{file} arrived with a wrong checksum"
        if pause:
            time.sleep(pause)
    raise _Failed(cause)


def _retrieve(
    session: Any,
    urls: Callable[[], Sequence[str]],
    path: Path,
    checksum: str,
    advance: Callable[[float], None],
) -> None:
    """Unless `path` has the checksum already. pooch's own downloader reconnects for each file."""
    import pooch

    shown = 0.0

    def download(_url: str, output: str, _pooch: Any) -> None:
        nonlocal shown
        for url in urls():
            response = session.get(url, stream=True, timeout=_TIMEOUT)
            if response.status_code != 404:
                break
            response.close()
        with response, atomic(Path(output)) as partial, partial.open("wb") as file:
            response.raise_for_status()
            length = int(response.headers.get("Content-Length", 0)) or MAX_BYTES
            for chunk in response.iter_content(1 << 18):
                share = file.write(chunk) / length
                if file.tell() > MAX_BYTES:
                    raise _Failed(f"{path.name} is over {MAX_BYTES // 10**9} GB")
                advance(share)
                shown += share

    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        pooch.retrieve(path.name, checksum, path.name, path.parent, downloader=download)
        advance(1)
    finally:
        advance(-shown)


def _unpack(shelf: Shelf, file: str) -> None:
    try:
        with zipfile.ZipFile(shelf.folder / file) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            if sum(member.file_size for member in members) > MAX_BYTES:
                raise _Failed(f"{file} unpacks to over {MAX_BYTES // 10**9} GB")
            _claim(shelf, (member.filename for member in members))
            archive.extractall(shelf.folder)
    except zipfile.BadZipFile:
        raise _Failed(f"{file} is not a readable archive") from None
