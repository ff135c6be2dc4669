"""One module per rule. Its `run` takes the rule's files and settings as keyword arguments.

An unnamed single output is `output`. See `earmark.experiment.job_arguments` for the conversion.
"""
