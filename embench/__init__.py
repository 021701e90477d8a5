"""Find which pre-trained speech model's embeddings recognise emotion best on a corpus."""
