"""The formats of the files that stages exchange."""
