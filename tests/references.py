"""Each library's own documented call on one clip, which the extractors must equal."""

import torch

import checkpoints


def transformers_layers(folder, waves):
    """`layers x frames x width` for each wave."""
    import transformers

    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32).eval()
    preprocessor = transformers.AutoFeatureExtractor.from_pretrained(folder)
    whisper = model.config.model_type == "whisper"
    found = []
    for wave in waves:
        inputs = preprocessor(wave, sampling_rate=16_000, return_tensors="pt")
        with torch.no_grad():
            output = (model.encoder if whisper else model)(**inputs, output_hidden_states=True)
        layers = torch.cat([*output.hidden_states[:-1], output.last_hidden_state]).numpy()
        found.append(layers[:, : len(wave) // 320] if whisper else layers)
    return found


def speechbrain_embeddings(name, folder, waves, full_size):
    from speechbrain.inference.classifiers import EncoderClassifier
    from speechbrain.lobes.features import Fbank
    from speechbrain.processing.features import InputNormalization

    model = checkpoints.speechbrain_model(name, full_size)
    model.load_state_dict(torch.load(folder / "embedding_model.ckpt", weights_only=True))
    modules = {
        "compute_features": Fbank(n_mels=24 if name == "xvector" else 80),
        "mean_var_norm": InputNormalization(norm_type="sentence", std_norm=False),
        "embedding_model": model,
    }
    classifier = EncoderClassifier(modules=modules, hparams={}, run_opts={"device": "cpu"})
    embeddings = [classifier.encode_batch(torch.from_numpy(w), normalize=False) for w in waves]
    return torch.cat(embeddings)[:, 0].numpy()
