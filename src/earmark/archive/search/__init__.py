"""Search by example in one or more indexes."""
