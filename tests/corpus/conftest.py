import io

import numpy as np
import pytest
import soundfile

from earmark.corpus.importers.core import import_corpus
from earmark.corpus.manifest import ManifestError, read_manifest, write_manifest


@pytest.fixture
def write_files(tmp_path):
    def write_files(files):
        """Write each file from its text, its bytes, or its duration in seconds."""
        for name, content in files.items():
            if isinstance(content, int | float):
                buffer = io.BytesIO()
                soundfile.write(buffer, np.zeros(int(content * 8000)), 8000, format="WAV")
                content = buffer.getvalue()
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path

    return write_files


@pytest.fixture
def read_rows(write_files):
    def read_rows(content, **options):
        """Write the text or bytes `content` to m.csv, and read it as a manifest."""
        return read_manifest(write_files({"m.csv": content}) / "m.csv", **options)

    return read_rows


@pytest.fixture
def get_error_message(read_rows):
    def get_error_message(content, **options):
        with pytest.raises(ManifestError) as exception_info:
            read_rows(content, **options)
        return str(exception_info.value)

    return get_error_message


@pytest.fixture
def import_files(write_files):
    def import_files(kind, source, files, audio=None, **options):
        """Return the clips as reread from the written manifest, and the warnings."""
        directory = write_files(files)
        imported = import_corpus(
            kind, directory / source, audio=audio and directory / audio, **options
        )
        write_manifest(directory / "out.csv", imported.rows)
        return read_manifest(directory / "out.csv"), "\n".join(imported.warnings)

    return import_files
