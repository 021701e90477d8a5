"""The mean of 40 MFCCs for each clip. Arguments: TABLE OUT.npy."""

import sys

import librosa
import numpy as np
from clips import files

table, out = sys.argv[1:]
embeddings = []
for file in files(table):
    wave, rate = librosa.load(file, sr=16_000)
    embeddings.append([librosa.feature.mfcc(y=wave, sr=rate, n_mfcc=40).mean(axis=1)])
np.save(out, embeddings)
