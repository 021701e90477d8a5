"""Extractors that are fine-tuned in each fold, and the epoch that they share with ConLearnNet."""

CITATION = (
    "Sun et al. (2024). Combining wav2vec 2.0 Fine-Tuning and ConLearnNet for Speech Emotion "
    "Recognition."
)
