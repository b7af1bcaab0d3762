"""The tour's closing message."""

from deepctx.demo.context_observer import BYTES_PER_TOKEN, ContextObserver
from deepctx.demo.markdown import escape_prose, format_code
from deepctx.demo.project_index import ProjectIndex
from deepctx.demo.source_analysis import Definition, SourcePage
from deepctx.util.formatting import join_paragraphs
from deepctx.util.text import format_token_count, pluralize

_MAX_LISTED_FUNCTIONS = 3


def format_tour_report(
    index: ProjectIndex, pages: list[SourcePage], observer: ContextObserver, *, is_on_screen: bool
) -> str:
    """Return what was read, the most complex functions, and what the user can try next."""
    functions = [(page, function) for page in pages for function in page.functions]
    functions.sort(key=lambda pair: -pair[1].branch_count)
    paragraphs = [f"## That was {escape_prose(index.directory.name)}", _describe_totals(pages, observer)]
    example_name = "main"
    if functions:
        rows = [_format_function_row(page, function) for page, function in functions[:_MAX_LISTED_FUNCTIONS]]
        paragraphs.append("\n".join(["| Most complex | Where | Lines | Branches |", "|---|---|--:|--:|", *rows]))
        example_name = functions[0][1].name
    if is_on_screen:
        paragraphs.append(_format_suggestions(example_name))
    else:
        paragraphs.append("Run `deepctx --demo` without `-p` to watch the gauge and browse the checkpoints.")
    return join_paragraphs(paragraphs)


def _describe_totals(pages: list[SourcePage], observer: ContextObserver) -> str:
    lines = [line for page in pages for line in page.lines]
    file_count = len({page.path for page in pages})
    token_count = len("\n".join(lines)) // BYTES_PER_TOKEN
    return (
        f"I read {pluralize(len(lines), 'line')} of {pluralize(file_count, 'file')}: about "
        f"{format_token_count(token_count)} tokens, through a window of {format_token_count(observer.window)}. "
        f"It took {pluralize(observer.pruning_count, 'pruning')} and "
        f"{pluralize(observer.compaction_count, 'compaction')}."
    )


def _format_function_row(page: SourcePage, function: Definition) -> str:
    location = format_code(page.format_location(function))
    return f"| {format_code(function.name)} | {location} | {len(function.lines)} | {function.branch_count} |"


def _format_suggestions(example_name: str) -> str:
    return (
        "**Your turn.**\n\n"
        f"- Ask me something, such as *where is {format_code(example_name)} used?*\n"
        "- The gauge splits what I hold into files, replies and summary, and says when I compact next. "
        "Type `@` and a file name to see its size before you send it. **F2** lists every item.\n"
        "- For a real model, leave with `/exit` and run `deepctx`.\n\n"
        "Press **F3** to see what my compactions dropped. There, `/` searches them, and `p` pins a line to keep it."
    )
