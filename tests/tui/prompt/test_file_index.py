import pytest

from deepctx.tui.prompt.file_index import FileIndex
from deepctx.tui.prompt.images import parse_dropped_images

FILES = ["README.md", "src/views.py", "src/auth/views.py", "src/previews.py", "views/x.txt", "a[1].py", "out/built.js"]


@pytest.fixture
async def index(project):
    for name in FILES:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).touch()
    (project / ".gitignore").write_text("out/\n")
    index = FileIndex(project)
    index.refresh_index()
    return index


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("views", ["views/", "src/views.py", "src/auth/views.py", "views/x.txt", "src/previews.py"]),
        ("readme", ["README.md"]),
        ("src/a", ["src/auth/", "src/auth/views.py"]),
        ("authvw", ["src/auth/views.py"]),
        ("a[1", ["a[1].py"]),
        ("]^\\", []),
        ("built", []),
        ("out/", ["out/", "out/built.js"]),
        ("../project/RE", ["../project/README.md"]),
        ("~nobody-at-all/", []),
    ],
)
async def test_best_matches_come_first(index, query, expected):
    assert await index.find_matches(query) == expected


async def test_new_file_is_found_after_a_refresh(index, project):
    assert await index.find_matches("fresh") == []
    (project / "src/fresh.py").touch()
    index.mark_stale()
    index.refresh_index()
    assert await index.find_matches("fresh") == ["src/fresh.py"]


@pytest.mark.parametrize("template", ["{}/a b.PNG", "'{}/a b.PNG' ", "{}/a\\ b.PNG", "file://{}/a%20b.PNG"])
def test_dropped_image_is_parsed_from_each_terminal_format(project, template):
    (project / "a b.PNG").touch()
    assert parse_dropped_images(template.format(project)) == [f"{project}/a b.PNG"]
    assert parse_dropped_images("see " + template.format(project)) == []


def test_every_image_type_that_can_be_attached_can_be_dropped(project):
    (project / "scan.bmp").touch()
    assert parse_dropped_images(f"{project}/scan.bmp") == [f"{project}/scan.bmp"]
