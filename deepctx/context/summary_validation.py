"""Checks that a reply to a summary request is a summary. They use structure and content, so any language passes."""

import re
from collections.abc import Sequence

from deepctx.context.budget import Budget
from deepctx.context.compaction import MAX_SUMMARY_SHARE
from deepctx.context.items import Item, render_item
from deepctx.session.entries import AssistantMessage
from deepctx.util.errors import DeepctxError
from deepctx.util.text import sanitize_text, truncate_line

MAX_TITLE_CHARS = 60
MIN_SECTION_COUNT = 2
MIN_LABELED_LINE_COUNT = 3
MIN_SHARED_TERM_COUNT = 3
MIN_SPECIFIC_PROSE_TOKENS = 50  # for prose that names things from the conversation
MIN_GENERIC_PROSE_TOKENS = 200
MIN_PROSE_SHARE = 0.1  # of a conversation so short that these minimums would be too much to ask
MIN_SECTIONED_TOKENS = 20  # without the headings
MIN_SECTIONED_SHARE = 0.0005  # of a conversation so short that a few words can describe it

# A local server that does not know the model's chat template leaves reasoning and calls in the text.
_LEADING_REASONING = re.compile(r"\A\s*<(think(?:ing)?)>.*?(?:</\1>|\Z)", re.DOTALL)
_CALL_AS_TEXT = re.compile(r"<tool_call>|<function[=_]|\[TOOL_CALLS\]|<\uff5c(?:DSML|tool)")
_HEADING = re.compile(r"^[ \t]*(?:#.*|(?:\d\. )?\*\*[^*\n]{1,40}\*\*[:\uff1a]?[ \t]*)$", re.MULTILINE)
_LABELED_LINE = re.compile(r"^[-*\d. \t]*(\w[\w ]{0,30})\**(?::[*\s]|\uff1a)[*\s]*\w", re.MULTILINE)
_WORD = re.compile(r"\w")
_ASCII_TERM = re.compile(r"[A-Za-z0-9_]+(?:[./][A-Za-z0-9_]+)*")
_CODE_LIKE = re.compile(r"[./_]\w\w|[a-z][A-Z]|[A-Za-z]\d")


def strip_reasoning(text: str) -> str:
    """Remove a leading `<think>` block."""
    return _LEADING_REASONING.sub("", text).strip()


def find_summary_defect(budget: Budget, reply: AssistantMessage, items: Sequence[Item]) -> str | None:
    """Return what makes `reply` unusable as a summary of `items`, phrased to follow "the summary"."""
    if reply.calls or _CALL_AS_TEXT.match(reply.text):
        return "was a tool call"
    if reply.stop == "refused":
        return "was refused"
    if reply.stop != "end":
        return "was cut off"
    if not reply.text:
        return "was empty"
    if _HEADING.search(reply.text) and not _WORD.search(_HEADING.sub("", reply.text)):
        return "had only headings"
    if not (_has_substantial_sections(budget, reply.text, items) or _is_substantial_prose(budget, reply.text, items)):
        return "did not describe the conversation"
    return None


def clean_edited_summary(budget: Budget, markdown: str) -> str:
    """Return the user's version of a summary as it is stored. Raise DeepctxError if it is empty or too large."""
    summary = sanitize_text(markdown).strip()
    if not summary:
        raise DeepctxError("The edited summary is empty, so it was not saved.")
    tokens = budget.count_tokens(summary)
    max_tokens = int(budget.post_compaction_tokens * MAX_SUMMARY_SHARE)
    if tokens > max_tokens:
        raise DeepctxError(f"The edited summary has {tokens:,} tokens; the limit for this window is {max_tokens:,}.")
    return summary


def extract_title(summary: str) -> str:
    """Return the summary's top-level heading, or else its first line of text."""
    summary = re.sub(r"(?im)^# +Title[ \t]*$", "", summary)  # the placeholder, copied from the prompt
    if heading := re.search(r"(?m)^# +(?:Title: *)?(\S.*)$", summary):
        title = heading[1]
    else:
        title = next((line for line in summary.split("\n") if re.match(r"[^#]*\w", line)), "")
    return truncate_line(title.strip("#*_`- "), MAX_TITLE_CHARS) or "Summary"


def _has_substantial_sections(budget: Budget, text: str, items: Sequence[Item]) -> bool:
    """Tell a summary from a template that was filled with placeholders or an apology."""
    min_tokens = min(MIN_SECTIONED_TOKENS, budget.count_item_tokens(items) * MIN_SECTIONED_SHARE)
    return _has_sections(text) and budget.count_tokens(_HEADING.sub("", text)) >= min_tokens


def _has_sections(text: str) -> bool:
    """Return whether `text` has the requested form: several sections, which are not all one placeholder line."""
    bodies = [body for body in _HEADING.split(text)[1:] if _WORD.search(body)]
    distinct_lines = {line.strip().casefold() for body in bodies for line in body.split("\n") if _WORD.search(line)}
    if len(bodies) >= MIN_SECTION_COUNT and len(distinct_lines) > 1:
        return True
    return len(set(_LABELED_LINE.findall(text))) >= MIN_LABELED_LINE_COUNT


def _is_substantial_prose(budget: Budget, text: str, items: Sequence[Item]) -> bool:
    """Tell a free-form summary from an acknowledgement, an apology or the announcement of a next step."""
    tokens = budget.count_tokens(text)
    proportional_tokens = budget.count_item_tokens(items) * MIN_PROSE_SHARE
    if _count_shared_terms(text, items) >= MIN_SHARED_TERM_COUNT:
        return tokens >= min(MIN_SPECIFIC_PROSE_TOKENS, proportional_tokens)
    # A summary of work on files names some of them. Without such names, only a heading or a mere chat excuses it.
    may_be_generic = bool(_HEADING.match(text)) or not any(item.calls for item in items)
    return may_be_generic and tokens >= min(MIN_GENERIC_PROSE_TOKENS, proportional_tokens)


def _count_shared_terms(text: str, items: Sequence[Item]) -> int:
    """Count, up to MIN_SHARED_TERM_COUNT, the paths and identifiers in `text` that occur in the conversation."""
    conversation = "\n".join(map(render_item, items))
    count = 0
    for term in dict.fromkeys(_ASCII_TERM.findall(text)):
        if _CODE_LIKE.search(term) and term in conversation:
            count += 1
        if count == MIN_SHARED_TERM_COUNT:
            break
    return count
