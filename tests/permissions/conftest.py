import pytest

from tests.support.policy import PolicyHarness, create_file


@pytest.fixture
def sample_project(project):
    """A project with a secrets file, and with symlinks into it and to the sibling directory `outside`."""
    for name in ("a.py", "notes.md", "src/a.py", "src/deep/b.py", "private/p.txt", ".env", ".env.example"):
        create_file(project / name, f"needle in {name}\n")
    create_file(project.parent / "outside/o.txt", "needle outside\n")
    (project / "src/out").symlink_to(project.parent / "outside")
    (project / "src/harmless.txt").symlink_to(project / ".env")
    (project / "alias").symlink_to(project / "private")
    return project


@pytest.fixture
def permissions(sample_project):
    harness = PolicyHarness(sample_project)
    yield harness
    harness.close()
