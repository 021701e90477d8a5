"""The built-in extractors and heads: all that imports a deep-learning library."""
