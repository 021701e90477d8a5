"""Small answers kept in the cache, so that a finished matrix needs neither torch nor the hub."""

from collections.abc import Callable
from typing import Any

from embench.files import cache_root, read_json, write_json
from embench.identity import digest_of


def remembered(topic: str, question: Any, find: Callable[[], Any]) -> Any:
    """What `find` returned the first time. `question` and the answer are JSON values."""
    note = cache_root() / "notes" / topic / f"{digest_of(question)}.json"
    answer = read_json(note)
    if answer is None:
        answer = find()
        write_json(note, answer)
    return answer
