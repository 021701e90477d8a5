"""LogisticRegressionCV for each layer; the best inside the training part predicts the test part.

Arguments: EMBEDDINGS.npz FOLDS.npz OUT.json, into which it writes the UAR and each fold's layer.
"""

import json
import sys
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler

data, given = np.load(sys.argv[1]), np.load(sys.argv[2])
embeddings, labels = data["embeddings"], data["labels"]
folds, speakers = given["folds"], given["speakers"]

guesses, chosen = np.empty_like(labels), {}
for fold in np.unique(folds):
    train = folds != fold
    inner = list(GroupKFold(5).split(labels[train], groups=speakers[train]))
    best = -1.0
    for number, layer in enumerate(embeddings.swapaxes(0, 1)):
        scaled = StandardScaler().fit(layer[train]).transform(layer)
        model = LogisticRegressionCV(
            cv=inner,
            scoring="balanced_accuracy",
            class_weight="balanced",
            l1_ratios=(0,),
            use_legacy_attributes=False,
            n_jobs=-1,
        ).fit(scaled[train], labels[train])
        if (score := model.scores_.mean(axis=0).max()) > best:
            best, guesses[~train] = score, model.predict(scaled[~train])
            chosen[fold] = number
uar = 100 * balanced_accuracy_score(labels, guesses)
Path(sys.argv[3]).write_text(json.dumps({"uar": uar, "layers": list(chosen.values())}))
