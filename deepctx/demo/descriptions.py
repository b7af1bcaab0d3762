"""The sentences in which the scripted model describes its tool results."""

import re
from collections import Counter, deque

from deepctx.demo.first_sentences import extract_header_sentence
from deepctx.demo.markdown import escape_prose, format_code, format_listing, join_names
from deepctx.demo.search_results import is_truncated, parse_search_hits
from deepctx.demo.source_analysis import Definition, SourcePage
from deepctx.session.entries import ToolResult
from deepctx.util.text import pluralize

PAGE_DESCRIPTION_PATTERN = re.compile(r"(?m)^- \*\*`(?P<path>[^`\n]+)`\*\*.*$")
_TODO_COMMENT = re.compile(r"(?:#|//|\*) *((?:TODO|FIXME|HACK|XXX)\b.{8,70})(?: |$)")
_MIN_NOTABLE_BRANCHES = 3
_SAMPLE_LINE_COUNTS = range(4, 9)
_MAX_SAMPLE_COLUMNS = 88


def describe_page(page: SourcePage, variant: int = 0) -> str:
    """Return a list item of up to two sentences. `variant` rotates which observations come first."""
    candidates = (_describe_names(page), _describe_complexity(page), _describe_todo(page))
    sentences = deque(sentence for sentence in candidates if sentence)
    sentences.rotate(-variant)
    if header := extract_header_sentence(page):
        sentences.appendleft(f"“{escape_prose(header)}”")
    description = " ".join(list(sentences)[:2]) or "Data or declarations, with no functions."
    return f"- **{format_code(page.path)}** ({_describe_range(page)}). {description}"


def format_sample(page: SourcePage) -> str:
    """Return a listing of a short function that branches, or an empty string if `page` has none."""
    candidates = [function for function in page.functions if _is_good_sample(function)]
    if not candidates:
        return ""
    function = max(candidates, key=lambda candidate: candidate.branch_count)
    location = format_code(page.format_location(function))
    return f"A sample of the style, from {location}:\n\n{format_listing(function.lines, page.path)}"


def describe_search(term: str, result: ToolResult) -> str:
    """Return a sentence on where a search found `term`."""
    hit_counts = Counter(hit.path for hit in parse_search_hits(result))
    subject = format_code(term)
    if not hit_counts:
        return f"{subject} does not occur."
    if is_truncated(result):
        return f"{subject} has {result.brief}: too many for my context, so they went to a file."
    paths = join_names([format_code(path) for path, _ in hit_counts.most_common()], max_count=2)
    return f"{subject} is on {pluralize(hit_counts.total(), 'line')}, in {paths}."


def _is_good_sample(function: Definition) -> bool:
    return (
        function.branch_count > 0
        and len(function.lines) in _SAMPLE_LINE_COUNTS
        and max(map(len, function.lines)) <= _MAX_SAMPLE_COLUMNS
    )


def _describe_range(page: SourcePage) -> str:
    if page.is_whole_file:
        return pluralize(len(page.lines), "line")
    return f"lines {page.first_line_number}–{page.first_line_number + len(page.lines) - 1}"


def _describe_names(page: SourcePage) -> str:
    """Name the public definitions: the outermost first, then types before functions, then the longest."""

    def get_sort_key(definition: Definition) -> tuple[int, bool, int]:
        return definition.indentation, not definition.is_type, -len(definition.lines or page.lines)

    names = dict.fromkeys(definition.name for definition in sorted(page.definitions, key=get_sort_key))
    public_names = [format_code(name) for name in names if not name.startswith("_") and name != "constructor"]
    return f"Defines {join_names(public_names, max_count=2)}." if public_names else ""


def _describe_complexity(page: SourcePage) -> str:
    function = max(page.functions, key=lambda candidate: candidate.branch_count, default=None)
    if function is None or function.branch_count < _MIN_NOTABLE_BRANCHES:
        return ""
    size = f"{function.branch_count} branches in {len(function.lines)} lines"
    return f"{format_code(function.name)} is the most complex: {size}."


def _describe_todo(page: SourcePage) -> str:
    for line_number, line in enumerate(page.lines, page.first_line_number):
        if comment := _TODO_COMMENT.search(line):
            return f"Line {line_number} says “{escape_prose(comment[1].rstrip('*/ '))}”."
    return ""
