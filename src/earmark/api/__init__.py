"""What `import earmark` offers: one keyword function for each command.

The functions return records, log to the `earmark` logger, and raise `EarmarkError` for invalid
input. None prints, installs a signal handler or changes the working directory, so each can be
called from any thread.
"""
