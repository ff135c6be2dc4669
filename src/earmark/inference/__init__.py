"""Model files, and the pipeline from audio or embeddings to predictions and segments."""
