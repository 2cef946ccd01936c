"""The columns named in `features`, as numbers: their coders and embeddings."""
