import logging
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from fork_server import start_fork_server
from hypothesis import settings
from threadpoolctl import threadpool_limits

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def single_threaded_blas():
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session", autouse=True)
def models_directory(tmp_path_factory):
    """Without ../shared, YAMNet's file is empty, so that no test can start its download."""
    directory, yamnet = tmp_path_factory.mktemp("models"), SHARED / "models" / "yamnet.tflite"
    (directory / yamnet.name).write_bytes(yamnet.read_bytes() if yamnet.exists() else b"")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EARMARK_MODELS", str(directory))
        yield


@pytest.fixture(scope="session", autouse=True)
def forked_jobs():
    """Start every workflow job from the fork server. On macOS, libraries are not safe to fork."""
    if sys.platform != "linux":
        yield
        return
    # pytest's own directories may exceed the 107 bytes of a socket's path.
    with (
        TemporaryDirectory() as directory,
        start_fork_server(Path(directory)) as python_path,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("EARMARK_JOB_PYTHON", str(python_path))
        yield


@pytest.fixture(autouse=True)
def default_logging():
    """The command installs a log handler, which would print during later tests of the library."""
    logger = logging.getLogger("earmark")
    logger.handlers.clear()
    logger.setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the recordings, YAMNet and the HTK files in ../shared")
    return SHARED
