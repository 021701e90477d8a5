"""The folders of the cache that hold corpora, and the record of what embench put in each."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from embench.files import cache_root, locked, read_json, write_json
from embench.identity import digest_of, stamp

DECODED = "decoded-audio"  # copies of compressed recordings, named by their keys

_CLAIMS, _SEAL = ".files", ".whole"


@dataclass(frozen=True)
class Shelf:
    """`source` says what the files were made from: when it changes, they are made again."""

    name: str
    source: str = ""

    @property
    def folder(self) -> Path:
        return cache_root() / "corpora" / self.name

    def is_whole(self) -> bool:
        """Whether it was filled from this source, and no file has been touched since."""
        seal = read_json(self.folder / _SEAL)
        return seal is not None and seal == self._state()

    def filled(self, fill: Callable[[], None]) -> Path:
        """The folder, after one process at a time has run `fill` if that is needed."""
        if not self.is_whole():
            with locked(self.folder):
                if not self.is_whole():
                    self.folder.mkdir(exist_ok=True)
                    fill()
                    write_json(self.folder / _SEAL, self._state())
        return self.folder

    def claim(self, files: Iterable[str]) -> None:
        """Record these as embench's own, before they are written."""
        write_json(self.folder / _CLAIMS, sorted({*self._claims(), *files}))

    def files(self) -> list[Path]:
        """What embench wrote here, with the record of it last."""
        paths = (self.folder / name for name in (*self._claims(), _SEAL, _CLAIMS))
        return [path for path in paths if ".." not in path.parts and path.is_file()]

    def _claims(self) -> list[str]:
        claims: list[str] = read_json(self.folder / _CLAIMS) or []
        return [name for name in claims if not name.startswith("/")]

    def _state(self) -> str:
        folder = self.folder
        stamps = []
        for name in self._claims():
            with suppress(FileNotFoundError):
                stamps.append(stamp(folder / name))
        return digest_of([self.source, stamps])


def downloaded() -> dict[str, list[Path]]:
    """The files that embench itself put in the cache for each corpus; never a user's."""
    records = sorted((cache_root() / "corpora").glob(f"*/{_CLAIMS}"))
    held = {record.parent.name: Shelf(record.parent.name).files() for record in records}
    key = "[0-9a-f]" * 32
    copies = [
        path for kind in ("f32", "json") for path in Shelf(DECODED).folder.glob(f"{key}.{kind}")
    ]
    return held | ({DECODED: copies} if copies else {})
