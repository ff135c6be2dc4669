"""The index: the frame embeddings of an archive, stored in one SQLite file."""
