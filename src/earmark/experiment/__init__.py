"""From a config to its jobs, and the files that those jobs exchange."""
