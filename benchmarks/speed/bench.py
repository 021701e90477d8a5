"""Times whole processes, each row in a folder and a cache of its own."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Environment = Mapping[str, str] | None


@dataclass(frozen=True)
class Bench:
    corpus: str
    scratch: Path

    @property
    def cache(self) -> Path:
        return self.scratch / "cache"

    def embench(self, *args: object, env: Environment = None) -> float:
        return self._time([Path(sys.executable).with_name("embench"), *args], env)

    def python(self, *args: object, env: Environment = None) -> float:
        return self._time([sys.executable, *args], env)

    def _time(self, command: Sequence[object], env: Environment) -> float:
        words = list(map(str, command))
        environment = {**os.environ, "EMBENCH_CACHE": str(self.cache), **(env or {})}
        start = time.perf_counter()
        done = subprocess.run(
            words, cwd=self.scratch, env=environment, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"{' '.join(words)} failed:\n{done.stderr[-2000:]}")
        return time.perf_counter() - start
