import os

from embench import contract


class TestBands(contract.ExtractorContract):
    name = "bands"


class TestCentroid(contract.HeadContract):
    name = "centroid"


class TestDashed(contract.CorpusContract):
    name = f"dashed={os.environ.get('DASHED_FOLDER', 'recordings')}"
