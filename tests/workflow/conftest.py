from pathlib import Path

import pytest
from filelock import FileLock
from project import LANGUAGE, SOUNDS, Project


@pytest.fixture(scope="session")
def reference_project(tmp_path_factory, worker_id):
    """The tiny study, run once for all test processes. Tests modify only copies of it.

    Its jobs are ordinary processes, so a comparison with it also checks the fork server.
    """
    base_directory = tmp_path_factory.getbasetemp()
    if worker_id != "master":
        base_directory = base_directory.parent
    directory = base_directory / "finished study"
    with FileLock(f"{directory}.lock"):
        if not directory.exists():
            Project.create(directory, SOUNDS, LANGUAGE)
        project = Project(directory)
        if not (marker_path := Path(f"{directory}.done")).exists():
            project.run_workflow("--cores", "2", forked=False)
            marker_path.touch()
    return project


@pytest.fixture
def project(reference_project, tmp_path):
    return reference_project.copy_to(tmp_path / "moved")
