"""The paper's CNN under plain `model.fit`, fold after fold: EMBEDDINGS.npz FOLDS.npz EPOCHS.

Keras has no Rectified Adam, so this uses Adam, which does a little less work.
"""

import sys

import keras
import numpy as np
from keras import layers
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler

data, given = np.load(sys.argv[1]), np.load(sys.argv[2])
features, folds, speakers = data["embeddings"], given["folds"], given["speakers"]
classes, labels = np.unique(data["labels"], return_inverse=True)

for fold in np.unique(folds):
    rest = np.flatnonzero(folds != fold)
    train, validation = (rest[p] for p in next(GroupKFold(5).split(rest, groups=speakers[rest])))
    scaled = StandardScaler().fit(features[rest]).transform(features)[:, :, None]
    model = keras.Sequential(
        [
            keras.Input(scaled.shape[1:]),
            layers.Conv1D(32, 3, padding="same", activation="relu"),
            layers.MaxPooling1D(2),
            layers.Flatten(),
            *(layers.Dense(units, activation="relu") for units in (200, 90, 56)),
            layers.Dense(len(classes), activation="softmax"),
        ]
    )
    model.compile(keras.optimizers.Adam(1e-3), "sparse_categorical_crossentropy")
    model.fit(
        scaled[train],
        labels[train],
        batch_size=32,
        epochs=int(sys.argv[3]),
        validation_data=(scaled[validation], labels[validation]),
        callbacks=[keras.callbacks.EarlyStopping(patience=50, restore_best_weights=True)],
        verbose=0,
    )
    model.predict(scaled[folds == fold], verbose=0)
