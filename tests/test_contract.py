"""The built-in plug-ins pass the tests that strangers' are asked to."""

import pytest

from embench import contract


class TestExtractors(contract.ExtractorContract):
    @pytest.fixture(autouse=True, params=["mfcc", "logmel3d", "egemaps", "whisper-tiny-fast"])
    def named(self, request):
        self.name = request.param


class TestHeads(contract.HeadContract):
    @pytest.fixture(autouse=True, params=["linear", "stack", "cnn1d", "conlearnnet[epochs=3]"])
    def named(self, request):
        self.name = request.param


class TestDemo(contract.CorpusContract):
    name = "demo"
