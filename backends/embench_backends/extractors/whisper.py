"""Whisper's encoder: exactly, on 30 seconds, or with the padding's keys and values stored."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from embench.types import Array
from embench_backends.extractors.attention import attend
from embench_backends.extractors.blocks import Block, Stack
from embench_backends.extractors.mel import mel_filters
from embench_backends.extractors.network import Layer, Network
from embench_backends.extractors.ops import Conv, Norm, linear
from embench_backends.extractors.packing import Packing
from embench_backends.extractors.precision import Plan
from embench_backends.extractors.voices import RATE, voice
from embench_backends.extractors.weights import Weights

Config = Mapping[str, Any]

_N_FFT = 400
_MEL_HOP = 160
_HOP = 2 * _MEL_HOP
_RINGING_FRAMES = 6  # within these, the spectrogram and the convolutions forget the clip
_SILENT_FRAMES = 25
_LEVEL_STEP = 0.4
_TYPICAL_LEVEL = 1.0


class Whisper(Network):
    """The library's encoder on a clip padded to 30 seconds, of which the clip's frames are kept."""

    gpu_batch_samples = 16 * 30 * RATE

    def __init__(self, weights: Weights, config: Config) -> None:
        super().__init__()
        weights = weights.within("conv1.weight")
        self.front = _Front(weights)
        self.blocks = [
            _block(weights / "layers" / i, config) for i in range(config["encoder_layers"])
        ]
        self.stack = Stack(self.blocks, Norm(*(weights / "layer_norm").affine()))
        self.total = len(self.front.positions)
        self.n_parameters = weights.count("conv", "embed_positions", "layer")

    def stages(self) -> Sequence[nn.Module]:
        return [self.front, *self.blocks]

    def batch_cost(self, samples: int) -> int:
        return self.total * _HOP

    def spectrogram(self, waves: Sequence[Array]) -> Tensor:
        frames = min(max(map(len, waves)) // _HOP + _RINGING_FRAMES, self.total)
        return self.front.log_mel(self.batch(waves, frames * _HOP))

    def packings(self, waves: Sequence[Array]) -> tuple[Packing, Packing]:
        """Of the clips' own frames, and of all their 30 seconds."""
        own = Packing([len(wave) // _HOP for wave in waves], self.device)
        return own, Packing([self.total] * len(waves), self.device)

    def layers(self, waves: Sequence[Array]) -> Iterator[Layer]:
        own, whole = self.packings(waves)
        x = self.front(self.spectrogram(waves)).flatten(0, 1)
        yield own.pack(whole.pad(x)), own
        for block in self.blocks[:-1]:
            x = block(x, whole)
            yield own.pack(whole.pad(x)), own
        # Nothing attends to the top block's output, so that of the padding is not computed.
        query, key, value = self.blocks[-1].project(x)
        x, query = own.pack(whole.pad(x)), own.pack(whole.pad(query))
        x = self.blocks[-1].finish(x, attend(query, key, value, own, whole))
        yield self.stack.final_norm(x), own

    def padding(self, level: float) -> list[Tensor]:
        """Each block's keys and values, `2 x frames x heads x size`, after a generated voice."""
        mel = self.spectrogram([voice(0, 1.0)])
        x = self.front(mel - mel.max() + level)[0]
        whole = Packing([self.total], self.device)
        stored = []
        for block in self.blocks:
            query, key, value = block.project(x)
            stored.append(torch.stack([key, value]))
            if block is not self.blocks[-1]:
                x = block.finish(x, attend(query, key, value, whole, whole))
        return stored


class FastWhisper(Whisper):
    """Computes the clip and a little silence, which attend to stored padding for the rest."""

    def __init__(self, weights: Weights, config: Config) -> None:
        super().__init__(weights, config)
        self._paddings: dict[int, list[Tensor]] = {}
        self._lock = threading.Lock()

    def follow(self, plan: Plan) -> None:
        super().follow(plan)
        self._paddings.clear()

    def _padding_at(self, step: int) -> list[Tensor]:
        with self._lock:
            if step not in self._paddings:
                self._paddings[step] = self.padding(step * _LEVEL_STEP)
            return self._paddings[step]

    def layers(self, waves: Sequence[Array]) -> Iterator[Layer]:
        own, whole = self.packings(waves)
        live = Packing([min(n + _SILENT_FRAMES, self.total) for n in own.lengths], self.device)
        mel = self.spectrogram(waves)
        paddings = [self._padding_at(round(v / _LEVEL_STEP)) for v in mel.amax((1, 2)).tolist()]
        x = live.pack(self.front(mel))
        yield own.pack(live.pad(x)), own
        for block, stored in zip(self.blocks, zip(*paddings, strict=True), strict=True):
            x = _with_padding(block, x, live, stored)
            rows = own.pack(live.pad(x))
            yield self.stack.final_norm(rows) if block is self.blocks[-1] else rows, own


def _with_padding(block: Block, x: Tensor, live: Packing, stored: Sequence[Tensor]) -> Tensor:
    """Run a block on the frames in hand; `stored` supplies each clip's later keys and values."""
    query, *fresh = block.project(x)
    clips = zip(torch.stack(fresh).split(live.lengths, 1), stored, strict=True)
    key, value = torch.cat([p for new, old in clips for p in (new, old[:, new.shape[1] :])], 1)
    whole = Packing([old.shape[1] for old in stored], x.device)
    return block.finish(x, attend(query, key, value, live, whole))


class _PaddedStack(Stack):
    """For training on stored frames, whose loudness is not known: one padding serves all clips."""

    def __init__(self, blocks: Sequence[Block], final_norm: Any, stored: Sequence[Tensor]) -> None:
        super().__init__(blocks, final_norm)
        self.stored = nn.Buffer(torch.stack(list(stored)), persistent=False)

    def layers(self, x: Tensor, packing: Packing) -> Iterator[Tensor]:
        for block, stored in zip(self.blocks, self.stored, strict=True):
            x = _with_padding(block, x, packing, [stored] * len(packing.lengths))
            yield self.final_norm(x) if block is self.blocks[-1] else x


def stack(weights: Weights, config: Config, numbers: range) -> Stack:
    whisper = Whisper(weights, config)
    final_norm = whisper.stack.final_norm if numbers.stop == len(whisper.blocks) else None
    if not numbers:
        return Stack([], None)
    with torch.no_grad():
        stored = whisper.padding(_TYPICAL_LEVEL)
    chosen = slice(numbers.start, numbers.stop)
    return _PaddedStack(whisper.blocks[chosen], final_norm, stored[chosen])


def _block(layer: Weights, config: Config) -> Block:
    return Block(
        layer / "self_attn",
        (layer / "fc1", layer / "fc2"),
        (
            Norm(*(layer / "self_attn_layer_norm").affine()),
            Norm(*(layer / "final_layer_norm").affine()),
        ),
        config["encoder_attention_heads"],
        pre_norm=True,
    )


class _Front(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.first = Conv(*(weights / "conv1").affine(), gelu=True)
        self.second = Conv(*(weights / "conv2").affine(), stride=2, gelu=True)
        self.positions = nn.Parameter(weights["embed_positions.weight"])
        bands = weights["conv1.weight"].shape[1]
        self.filters = nn.Buffer(torch.tensor(mel_filters(RATE, _N_FFT, bands).T).contiguous())
        self.window = nn.Buffer(torch.hann_window(_N_FFT))

    def log_mel(self, batch: Tensor) -> Tensor:
        """`waves x frames x bands`, in powers of ten."""
        spectrum = torch.stft(batch, _N_FFT, _MEL_HOP, window=self.window, return_complex=True)
        return linear(spectrum.mT[:, :-1].abs().square(), self.filters).clamp(min=1e-10).log10()

    def forward(self, mel: Tensor) -> Tensor:
        """`waves x 1500 x width`, from a spectrogram that may stop soon after the longest clip."""
        x = (torch.maximum(mel, mel.amax((1, 2), keepdim=True) - 8) + 4) / 4
        for conv in (self.first, self.second):
            x = conv(functional.pad(x, (0, 0, 1, 1)))
        # The frames that were left out all equal the last but one. The very last sees the edge.
        source = torch.arange(len(self.positions)).clamp(max=x.shape[1] - 2)
        source[-1] = x.shape[1] - 1
        return x[:, source.to(x.device)] + self.positions
