"""Internals of the public and generated corpora: file lists, conversion and synthesis."""
