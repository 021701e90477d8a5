"""Reading a checkpoint's tensors without running its code, and writing them without pickle."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from embench.errors import UserError
from embench.files import write_json
from embench_backends.extractors.sources import CONFIG, PREPROCESSOR, SAFETENSORS, Checkpoint


def read_tensors(checkpoint: Checkpoint) -> dict[str, Tensor]:
    return {k: v for path in checkpoint.weight_files() for k, v in _read(path).items()}


def _read(path: Path) -> dict[str, Tensor]:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        tensors = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise UserError(
            f"{path} is refused: it is damaged, a Git LFS pointer, or holds more than tensors, so "
            "that loading it could run code. Download it again, or use its safetensors form."
        ) from None
    except (SafetensorError, RuntimeError, EOFError, OSError, LookupError) as error:
        raise UserError(f"{path} cannot be read ({error}). Download it again.") from None
    if not isinstance(tensors, dict) or not all(map(torch.is_tensor, tensors.values())):
        raise UserError(f"{path} is not a plain state dict. Save the model's state_dict() alone.")
    return tensors


def write_checkpoint(
    folder: Path,
    tensors: Mapping[str, Tensor],
    config: Mapping[str, Any] | None = None,
    preprocessor: Mapping[str, Any] | None = None,
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    # Copies, since safetensors refuses tensors that share memory.
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    save_file(copies, folder / SAFETENSORS, metadata={"format": "pt"})
    for name, value in ((CONFIG, config), (PREPROCESSOR, preprocessor)):
        if value is not None:
            write_json(folder / name, value)


class Weights:
    """The tensors of one module, under their names in the library: `weights / "conv" / 0`."""

    def __init__(self, tensors: Mapping[str, Tensor], label: str, prefix: str = "") -> None:
        self._tensors = tensors
        self._label = label
        self._prefix = prefix

    def __truediv__(self, part: str | int) -> "Weights":
        return Weights(self._tensors, self._label, f"{self._prefix}{part}.")

    def __contains__(self, name: str) -> bool:
        return self._prefix + name in self._tensors

    def __getitem__(self, name: str) -> Tensor:
        if name not in self:
            raise mismatch(self._label, f"{self._prefix}{name} is missing")
        return self._tensors[self._prefix + name].float()

    def affine(self) -> tuple[Tensor, Tensor]:
        """`weight` and `bias`; zeros where the module has no bias."""
        weight = self["weight"]
        return weight, self["bias"] if "bias" in self else weight.new_zeros(len(weight))

    def within(self, anchor: str) -> "Weights":
        """The module that holds `anchor`, whatever head it was saved under."""
        for name in self._tensors:
            if name == anchor or name.endswith(f".{anchor}"):
                return Weights(self._tensors, self._label, name.removesuffix(anchor))
        raise mismatch(self._label, f"{anchor} is missing")

    def count(self, *modules: str) -> int:
        prefixes = tuple(self._prefix + module for module in modules)
        return sum(t.numel() for name, t in self._tensors.items() if name.startswith(prefixes))


def mismatch(label: str, cause: str) -> UserError:
    return UserError(
        f"The weights of {label} do not fit its architecture: {cause}. "
        "Check that the folder holds this kind of model, and all of it."
    )
