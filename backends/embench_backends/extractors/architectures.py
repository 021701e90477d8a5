"""What a transformers config says about a model, read without importing transformers."""

from collections.abc import Mapping
from typing import Any, Literal

Config = Mapping[str, Any]

_FAMILY = {"wav2vec2", "wavlm", "unispeech-sat", "unispeech", "hubert", "data2vec-audio"}
_NEEDED = {
    "conv_kernel",
    "conv_stride",
    "num_hidden_layers",
    "num_attention_heads",
    "layer_norm_eps",
}
_VARIANTS = ("add_adapter", "adapter_attn_dim", "conv_pos_batch_norm")


def family(config: Config) -> Literal["wav2vec2", "whisper", "other"]:
    """Which packed encoder runs this model. `other` runs through the library."""
    kind = config.get("model_type")
    if kind == "whisper":
        return "whisper" if config.get("activation_function", "gelu") == "gelu" else "other"
    needed = set(_NEEDED)
    if kind == "data2vec-audio":
        needed |= {"num_conv_pos_embeddings"}
    else:
        needed |= {"do_stable_layer_norm", "feat_extract_norm"}
    if kind == "wavlm":
        needed |= {"max_bucket_distance"}
    plain = config.get("hidden_act") == config.get("feat_extract_activation") == "gelu"
    known = kind in _FAMILY and needed <= config.keys() and not any(map(config.get, _VARIANTS))
    return "wav2vec2" if known and plain else "other"


def conv_geometry(config: Config) -> tuple[int, int]:
    """How many samples one frame sees, and how many lie between two frames."""
    span = hop = 1
    for kernel, stride in zip(config["conv_kernel"], config["conv_stride"], strict=True):
        span += (kernel - 1) * hop
        hop *= stride
    return span, hop


def min_samples(config: Config, rate: int) -> int:
    match family(config):
        case "wav2vec2":
            return conv_geometry(config)[0]
        case "whisper":
            return 320
    return rate // 4  # enough for the strides and pooling of the encoders that transformers has
