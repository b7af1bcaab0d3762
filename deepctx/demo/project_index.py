"""Selection of the source files that the tour reads."""

import re
from collections import Counter
from itertools import accumulate
from pathlib import Path, PurePosixPath

from msgspec import Struct

from deepctx.demo.source_analysis import get_defined_name

_SUFFIXES_BY_LANGUAGE = {
    "Python": ".py", "TypeScript": ".ts .tsx .mts", "JavaScript": ".js .jsx .mjs .cjs", "Go": ".go", "Rust": ".rs",
    "C": ".c .h", "C++": ".cc .cpp .cxx .hpp", "Java": ".java", "Kotlin": ".kt", "C#": ".cs", "Swift": ".swift",
    "Ruby": ".rb", "PHP": ".php", "Scala": ".scala", "Lua": ".lua", "Perl": ".pl .pm", "Shell": ".sh .bash",
    "Dart": ".dart", "Elixir": ".ex", "Zig": ".zig", "Vue": ".vue", "Svelte": ".svelte",
}  # fmt: skip
_LANGUAGE_BY_SUFFIX = {
    suffix: language for language, suffixes in _SUFFIXES_BY_LANGUAGE.items() for suffix in suffixes.split()
}
_MAX_CANDIDATE_FILES = 5000
_MAX_TOUR_FILES = 80
_MAX_SCANNED_LINES = 400
_MAX_AVERAGE_LINE_BYTES = 100  # above this, a file is minified or holds data
_MAX_SCORED_BYTES = 30_000
_ACCEPTED_FILE_BYTES = range(600, 1 << 20)
_THIRD_PARTY_PATH = re.compile(
    r"(?:^|/)(?:\.|_?vendor(?:ed)?/|node_modules/|third.party/|site-packages/)|\.min\.|\.d\.[cm]?ts$|\.pb\.|_pb2"
)
_AUXILIARY_PATH = re.compile(
    r"(?:^|[/._-])(?:tests?|specs?|examples?|docs?|benchmarks?|fixtures?|demo|dist|build)[/._-]"
)
_ENTRY_POINT_STEMS = ("main", "cli", "app", "core", "index", "server", "lib", "api")


class TourFile(Struct, frozen=True):
    """A source file, with the offsets that let the tour size its reads."""

    path: str
    line_offsets: list[int]  # the byte offset of each line, then the file's size


class ProjectIndex(Struct, frozen=True):
    """A project's files, and those worth a tour in the order to read them."""

    directory: Path
    paths: list[str]
    tour_files: list[TourFile]
    is_own_source: bool = False  # deepctx's own package, toured where the project has too little code

    @property
    def tour_bytes(self) -> int:
        """The total size of `tour_files`."""
        return sum(file.line_offsets[-1] for file in self.tour_files)

    def find_readme(self) -> str | None:
        """Return the path of the top-level README."""
        return next((path for path in self.paths if re.fullmatch(r"(?i)readme(\.md|\.rst|\.txt)?", path)), None)

    def count_languages(self) -> Counter[str]:
        """Return the number of files in each language."""
        return Counter(language for path in self.paths if (language := get_language(path)))


def build_project_index(directory: Path, paths: list[str], *, is_own_source: bool = False) -> ProjectIndex:
    """Order `paths` for the tour: entry points and large files first, tests and examples last."""
    candidates = [path for path in paths if _is_project_source(path)]
    candidates.sort(key=lambda path: (not is_main_source(path), path.count("/")))
    sizes = {path: _get_file_size(directory / path) for path in candidates[:_MAX_CANDIDATE_FILES]}
    ranked = [path for path, size in sizes.items() if size in _ACCEPTED_FILE_BYTES]
    ranked.sort(key=lambda path: (not is_main_source(path), -_score_file(path, sizes[path])))
    tour_files = [file for path in ranked[:_MAX_TOUR_FILES] if (file := _load_tour_file(directory, path))]
    return ProjectIndex(directory, paths, tour_files, is_own_source)


def get_language(path: str) -> str | None:
    """Return the programming language that the suffix of `path` names."""
    return _LANGUAGE_BY_SUFFIX.get(PurePosixPath(path).suffix)


def is_main_source(path: str) -> bool:
    """Return whether `path` is source code outside tests, examples, docs and build output."""
    return get_language(path) is not None and not _AUXILIARY_PATH.search(path)


def _is_project_source(path: str) -> bool:
    return get_language(path) is not None and path.isprintable() and not _THIRD_PARTY_PATH.search(path)


def _score_file(path: str, size: int) -> float:
    depth = path.count("/")
    score = min(size, _MAX_SCORED_BYTES) / (2 + depth)
    is_entry_point = PurePosixPath(path).stem in _ENTRY_POINT_STEMS and depth < 3
    return 3 * score if is_entry_point else score


def _get_file_size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def _load_tour_file(directory: Path, path: str) -> TourFile | None:
    """Return None for a file that is unreadable, binary, minified or without definitions."""
    try:
        data = (directory / path).read_bytes()
    except OSError:
        return None
    lines = data.removesuffix(b"\n").split(b"\n")
    if b"\0" in data or len(data) >= _MAX_AVERAGE_LINE_BYTES * len(lines):
        return None
    if not any(get_defined_name(line.decode(errors="replace")) for line in lines[:_MAX_SCANNED_LINES]):
        return None
    return TourFile(path, list(accumulate((len(line) + 1 for line in lines), initial=0)))
