"""The script that answers a typed message: search for its key terms, then read and show the best hit."""

import re
from collections import Counter
from pathlib import PurePosixPath

from deepctx.demo.descriptions import describe_page, describe_search, format_sample
from deepctx.demo.markdown import escape_prose, format_code, format_listing, join_names
from deepctx.demo.project_index import ProjectIndex, is_main_source
from deepctx.demo.script import Script, ScriptedCall, Step
from deepctx.demo.search_results import SearchHit, parse_search_hits
from deepctx.demo.source_analysis import SourcePage, get_defined_name, parse_read_result
from deepctx.util.formatting import join_paragraphs
from deepctx.util.text import truncate_line

_MAX_MESSAGE_CHARS = 2000
_MAX_SEARCH_TERMS = 3
_MAX_FILE_READ_LINES = 300
_MAX_HIT_READ_LINES = 80
_MAX_EXCERPT_LINES = 14
_MAX_OTHER_HITS = 4
_CHANGE_VERBS = "add|change|create|delete|edit|fix|implement|make|refactor|remove|rename|run|update|write"
_CHANGE_REQUEST = re.compile(rf"(?i)\W*(?:(?:please|can you|could you|now) )*(?:{_CHANGE_VERBS})\b")
_IDENTIFIER_HINT = re.compile("_|[a-z][A-Z]")
_STOP_WORD = re.compile(
    rf"(?i){_CHANGE_VERBS}|about|all|and|any|are|been|but|call(?:s|ed)?|can|class|code|could|defined?|did|does|explain"
    r"|files?|find|for|from|function|gets?|handled?s?|happens?|has|have|hello|help|here|hey|how|implemented|into|its"
    r"|look|many|means?|method|much|not|now|please|project|repo|show|some|tell|thanks?|that|the[mny]?|there|these|this"
    r"|use[ds]?|was|were|what|when|where|which|who|why|will|with|works?|would|yes|your?"
)


def answer_message(message: str, index: ProjectIndex, *, is_tour_paused: bool) -> Script:
    """Read the file that `message` names, else search for its key terms, else explain what the demo can do."""
    message = re.split(r"\n\n<[\w-]+ (?:file|path)=", message[:_MAX_MESSAGE_CHARS])[0]  # without attachments
    preface = "I can only read, so I will not change or run anything. " if _CHANGE_REQUEST.match(message) else ""
    epilogue = "Type `continue` to resume the tour." if is_tour_paused else ""
    if path := _find_named_file(message, index.paths):
        yield from _describe_file(path, preface, epilogue)
    elif terms := _extract_search_terms(message):
        yield from _search_terms(terms, preface, epilogue)
    else:
        explanation = (
            f"{preface}I am a script, not a language model: I search for the words that you give me, and read what "
            f"I find. Name a function, a topic, or a file such as {format_code(index.tour_files[0].path)}."
        )
        yield Step(join_paragraphs([explanation, epilogue]))


def _describe_file(path: str, preface: str, epilogue: str) -> Script:
    read_call = ScriptedCall("read", {"path": path, "limit": _MAX_FILE_READ_LINES})
    (result,) = yield Step(f"{preface}I will read {format_code(path)}.", [read_call])
    page = parse_read_result(result)
    paragraphs = [describe_page(page), format_sample(page)] if page else ["I could not read it as text."]
    yield Step(join_paragraphs([*paragraphs, epilogue]))


def _search_terms(terms: list[str], preface: str, epilogue: str) -> Script:
    term_list = join_names([format_code(term) for term in terms])
    search_results = yield Step(f"{preface}I will search for {term_list}.", _build_searches(terms))
    hits = list(dict.fromkeys(hit for result in search_results for hit in parse_search_hits(result)))
    if not hits:
        yield Step(join_paragraphs([f"I found nothing for {term_list}. Try a name from the code.", epilogue]))
        return

    best_hit, *other_hits = _rank_hits(hits, [term.lower() for term in terms])
    defined_name = get_defined_name(best_hit.text)
    offset = best_hit.line_number if defined_name else max(1, best_hit.line_number - 3)
    read_call = ScriptedCall("read", {"path": best_hit.path, "offset": offset, "limit": _MAX_HIT_READ_LINES})
    findings = " ".join(map(describe_search, terms, search_results, strict=False))
    (read_result,) = yield Step(findings, [read_call])

    subject = f"{format_code(defined_name)} is defined" if defined_name else "The closest match is"
    page = parse_read_result(read_result)
    excerpt = _select_excerpt(page) if page else [best_hit.text]
    paragraphs = [f"{subject} at {_format_location(best_hit)}:", format_listing(excerpt, best_hit.path)]
    if other_hits:
        paragraphs += ["Other matches:", "\n".join(map(_format_hit, other_hits[:_MAX_OTHER_HITS]))]
    yield Step(join_paragraphs([*paragraphs, epilogue]))


def _build_searches(terms: list[str]) -> list[ScriptedCall]:
    """Return one search for each term, then one for the definitions of any."""
    patterns = [rf"\b{term}\b" if _IDENTIFIER_HINT.search(term) else f"(?i:{term})" for term in terms]
    patterns.append(rf"\b(class|def|fn|func|function|struct|type)\b[^=]{{0,40}}({'|'.join(patterns)})")
    return [ScriptedCall("grep", {"pattern": pattern}) for pattern in patterns]


def _format_location(hit: SearchHit) -> str:
    return format_code(f"{hit.path}:{hit.line_number}")


def _format_hit(hit: SearchHit) -> str:
    return f"- {_format_location(hit)} {escape_prose(truncate_line(hit.text, 60))}"


def _select_excerpt(page: SourcePage) -> list[str]:
    """Return the start of the definition that opens `page`, else its first few lines."""
    if page.definitions and page.definitions[0].start_index == 0:
        return (page.definitions[0].lines or page.lines)[:_MAX_EXCERPT_LINES]
    return page.lines[: _MAX_EXCERPT_LINES // 2]


def _find_named_file(message: str, paths: list[str]) -> str | None:
    words = {word.lstrip("@").removeprefix("./").rstrip(".").lower() for word in re.findall(r"[\w@./-]+", message)}
    names = {word for word in words if re.search(r"\w[./]\w", word) or word in ("readme", "makefile")}
    endings = tuple(f"/{name}{suffix}" for name in names for suffix in ("", ".md", ".rst"))
    return min((path for path in paths if f"/{path.lower()}".endswith(endings)), key=len, default=None)


def _extract_search_terms(message: str) -> list[str]:
    """Return the identifiers in `message`, or without any, the stems of its longest words."""
    words = [word for word in dict.fromkeys(re.findall(r"\w{3,60}", message)) if not _STOP_WORD.fullmatch(word)]
    identifiers = [word for word in words if _IDENTIFIER_HINT.search(word) or f"`{word}`" in message]
    if identifiers:
        return identifiers[:_MAX_SEARCH_TERMS]
    stems = dict.fromkeys(re.sub(r"(?<=\w{4})(?:ing|ed|es|(?<!s)s)$", "", word) for word in words)
    return sorted(stems, key=len, reverse=True)[:_MAX_SEARCH_TERMS]


def _rank_hits(hits: list[SearchHit], terms: list[str]) -> list[SearchHit]:
    """Order definitions before mentions, and files that hold more of `terms` before those with fewer."""
    matched_pairs = {(hit.path, term) for hit in hits for term in terms if term in hit.text.lower()}
    term_counts = Counter(path for path, _ in matched_pairs)
    hit_counts = Counter(hit.path for hit in hits)

    def get_sort_key(hit: SearchHit) -> tuple[int, int]:
        score = 2 * term_counts[hit.path] + sum(_score_term(hit, term) for term in terms)
        if is_main_source(hit.path):
            score += 6
        return score, hit_counts[hit.path]

    return sorted(hits, key=get_sort_key, reverse=True)


def _score_term(hit: SearchHit, term: str) -> int:
    defined_name = (get_defined_name(hit.text) or "").lower()
    weighted_conditions = (
        (4, term == defined_name),
        (3, term in defined_name),
        (2, term in PurePosixPath(hit.path).stem.lower()),
        (1, term in hit.text.lower()),
    )
    return sum(weight for weight, holds in weighted_conditions if holds)
