"""The messages that ask for a summary. Each names exactly what code keeps beside it."""

from deepctx.session.entries import Carryover

_FORM = """\
Keep decisions and their reasons, what failed, and exact names, paths, commands and errors. \
Say only what happened, and claim no approval. Use at most {word_count} words of Markdown in this form, \
with a few words that name the work in place of "Title":

# Title
## Goals
## Work done
## Technical details
## Important files
## Next steps"""


def build_compaction_prompt(carryover: Carryover, word_count: int, focus: str) -> str:
    """Ask for the summary of a compaction that will carry about the same as `carryover`."""
    user_messages = [message for message in carryover.messages if message.kind != "answer"]
    are_user_messages_whole = not (carryover.dropped_request_ids or any(m.is_shortened for m in user_messages))
    answers = [message for message in carryover.messages if message.kind == "answer"]
    kept_parts = {
        "the user's messages": are_user_messages_whole,
        "your last final answer": answers and not answers[-1].is_shortened,
        "the pins": carryover.pins,
        "the plan": carryover.plan,
    }
    sentences = [
        "Stop work for now and write the notes that will replace the conversation above. Call no tool.",
        "Merge in any earlier summary.",
    ]
    if kept_names := [name for name, is_kept in kept_parts.items() if is_kept]:
        sentences.append(f"These are kept for you, so do not copy them: {', '.join(kept_names)}.")
    if not are_user_messages_whole:
        sentences.append("Some of the user's messages will be cut, so restate each rule of theirs that still holds.")
    sentences.append("Tool results are not kept, so state what you learned from them.")
    prompt = " ".join([*sentences, _FORM.format(word_count=word_count)])
    return f"{prompt}\n\nThe user asks you to focus on: {focus}" if focus else prompt


def build_handoff_prompt(word_count: int, goal: str) -> str:
    """Ask for the summary with which a new session starts to work on `goal`."""
    sentences = [
        "Stop work for now and write the notes for a new session, which will work on the goal below. Call no tool.",
        "It will not see this conversation: only your notes, the pins, and code from the files whose paths you name.",
        "Leave out what the goal does not need. Restate each rule of the user's that still holds,",
        "and spell out whatever the goal refers to.",
        _FORM.format(word_count=word_count),
    ]
    return f"{' '.join(sentences)}\n\nThe goal, in the user's words: {goal}"
