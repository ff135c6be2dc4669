"""The FFmpeg backend, through PyAV, for every format that libsndfile does not read."""
