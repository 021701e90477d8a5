"""Types for the settings of heads."""

from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field

_T = TypeVar("_T")


def _split(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else str(value).split("/")


# A list in a matrix file, or `200/90/56` on the command line.
Several = Annotated[tuple[_T, ...], BeforeValidator(_split), Field(min_length=1)]
