from archive.tones import tone_archive
from cli.conftest import earmark, in_process_workers, small

__all__ = ["earmark", "in_process_workers", "small", "tone_archive"]
