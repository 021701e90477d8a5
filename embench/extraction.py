"""Fills the cache with the features that it lacks."""

from collections.abc import Sequence

from embench.embeddings import Precomputed
from embench.encoding import Job, batches, features_key, waves
from embench.executors import Workers
from embench.files import PARTIAL_SUFFIX, locked, write_json
from embench.messages import progress
from embench.plugin import Extractor
from embench.store import FORMAT, FeatureStore, Frames, features_folder, frame_store
from embench.types import Array, Clip

__all__ = ["ensure", "frames", "pooled", "waves"]

_JOB_SECONDS = 300  # of audio in one worker's task


def ensure(
    extractor: Extractor,
    clips: Sequence[Clip],
    layer: int | None = None,
    workers: Workers | None = None,
) -> int:
    """Cache the clips' pooled features, or one layer's frames. Gives how many were extracted."""
    workers = workers or Workers()
    key = features_key(extractor)
    folder = features_folder(key)
    with locked(folder):
        shards = Job(extractor, key, layer, ()).shards()
        missing = shards.missing([clip.digest for clip in clips])
        todo = list({clip.digest: clip for clip in clips if clip.digest in missing}.values())
        about = {"format": FORMAT, "name": extractor.request.name, "identity": extractor.identity()}
        if todo:
            for leftover in shards.folder.glob(f".*{PARTIAL_SUFFIX}"):
                leftover.unlink(missing_ok=True)
            write_json(folder / "about.json", about)
            _extract(Job(extractor, key, layer, todo), workers)
        if folder.exists():
            folder.touch()  # `cache prune` goes by the last use
    return len(todo)


def _extract(job: Job, workers: Workers) -> None:
    extractor = job.extractor
    if isinstance(extractor, Precomputed):
        extractor.store(job.clips, job.layer, job.shards())
        return
    if base := extractor.base():
        ensure(base[0], job.clips, base[1], workers)
    lengths = [clip.seconds for clip in job.clips]
    with progress(f"Extracting {extractor.request.name}", sum(lengths)) as advance:
        if not workers.spreads_models:
            job(advance)
            return
        groups = list(batches(job.clips, lambda clip: clip.seconds, _JOB_SECONDS))
        # The first job checks the disk for all of them.
        later = [lengths[len(groups[0]) :], *[()] * (len(groups) - 1)]
        jobs = [
            Job(extractor, job.key, job.layer, *pair) for pair in zip(groups, later, strict=True)
        ]
        for position in workers.run_models(jobs):
            advance(sum(clip.seconds for clip in groups[position]))


def pooled(extractor: Extractor, clips: Sequence[Clip]) -> Array:
    """`clips x layers x 2 x width`."""
    ensure(extractor, clips)
    return FeatureStore(features_key(extractor)).pooled([clip.digest for clip in clips])


def frames(extractor: Extractor, clips: Sequence[Clip], layer: int) -> Frames:
    ensure(extractor, clips, layer)
    return Frames(frame_store(features_key(extractor), layer), [clip.digest for clip in clips])
