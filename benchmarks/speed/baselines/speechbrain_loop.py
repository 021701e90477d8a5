"""SpeechBrain's `encode_batch`, one clip at a time. Arguments: TABLE OUT.npy FOLDER DEVICE NAME.

The modules are built here as the repository's YAML builds them, which would need the hub.
"""

import sys

import numpy as np
import torch
from clips import waves
from speechbrain.inference.classifiers import EncoderClassifier
from speechbrain.lobes.features import Fbank
from speechbrain.lobes.models.ECAPA_TDNN import ECAPA_TDNN
from speechbrain.lobes.models.Xvector import Xvector
from speechbrain.processing.features import InputNormalization

table, out, folder, device, name = sys.argv[1:]
if name == "xvector":
    bands, model = 24, Xvector(in_channels=24)
else:
    bands, model = 80, ECAPA_TDNN(80, channels=[1024, 1024, 1024, 1024, 3072])
model.load_state_dict(torch.load(f"{folder}/embedding_model.ckpt", "cpu", weights_only=True))
classifier = EncoderClassifier(
    modules={
        "compute_features": Fbank(n_mels=bands),
        "mean_var_norm": InputNormalization(norm_type="sentence", std_norm=False),
        "embedding_model": model,
    },
    hparams={},
    run_opts={"device": device},
)
with torch.inference_mode():
    np.save(out, [classifier.encode_batch(torch.from_numpy(w))[0].cpu() for w in waves(table)])
