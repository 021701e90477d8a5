"""Every layer's mean, one clip at a time in fp32. Arguments: TABLE OUT.npy FOLDER DEVICE."""

import sys

import numpy as np
import torch
from clips import waves
from transformers import AutoFeatureExtractor, AutoModel

table, out, folder, device = sys.argv[1:]
preprocessor = AutoFeatureExtractor.from_pretrained(folder)
model = AutoModel.from_pretrained(folder, dtype=torch.float32).eval()
is_whisper = model.config.model_type == "whisper"
encoder = (model.encoder if is_whisper else model).to(device)

embeddings = []
with torch.inference_mode():
    for wave in waves(table):
        inputs = preprocessor(wave, sampling_rate=16_000, return_tensors="pt").to(device)
        output = encoder(**inputs, output_hidden_states=True)
        layers = torch.cat([*output.hidden_states[:-1], output.last_hidden_state])
        own_frames = layers[:, : len(wave) // 320] if is_whisper else layers
        embeddings.append(own_frames.mean(1).cpu().numpy())
np.save(out, embeddings)
