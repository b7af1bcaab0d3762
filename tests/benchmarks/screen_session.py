"""Generated input for the screen benchmark: a long session, long replies and a large repository."""

import json
import random

from deepctx.session import entries
from deepctx.session.session import Session
from deepctx.util.clock import Clock

SENTENCE = "the token check moves into one decorator so that every view shares it and the tests stay as they were"
WORDS = SENTENCE.split()
SEARCH_TERM = "xylophone"  # only in the first request, so a search has to read the whole session
CHECKPOINT_SEARCH_TERM = "quokka"  # only in the first summary
FIRST_SUMMARY_POINT = "Name the decorator"
MESSAGES_PER_TURN = 5
FILES_PER_DIRECTORY = 50
FILES_PER_PACKAGE = 500


def generate_word(generator):
    template = generator.choices(("{}", "`{}()`", "**{}**"), (30, 2, 1))[0]
    return template.format(generator.choice(WORDS))


def generate_prose(char_count, generator):
    text = ""
    while len(text) < char_count:
        list_marker = generator.choice(("", "", "", "- ", "1. "))
        words = [generate_word(generator) for _ in range(generator.randint(20, 90))]
        text += f"{list_marker}{' '.join(words)}.\n\n"
    return text[:char_count]


def generate_code(char_count, generator):
    text = ""
    while len(text) < char_count:
        name = "_".join(generator.sample(WORDS, 2))
        header = generator.choice(WORDS)
        text += f'def {name}(request, limit={generator.randint(1, 999)}):\n    """Checks {header}."""\n'
        text += f'    if not request.headers.get("{header}"):  # {name}\n        raise ValueError(f"no {{limit}}")\n\n'
    return text[:char_count]


def append_turn(session, turn_index, generator):
    """Append a request, a read, an edit and an answer. Return the first and the last id."""
    request_text = generate_prose(150, generator) if turn_index else f"Call it {SEARCH_TERM}."
    request = session.append(entries.UserMessage(text=request_text))
    path = f"src/{generator.choice(WORDS)}.py"
    read_call = entries.ToolCall(f"read{turn_index}", "read", json.dumps({"path": path}))
    edit_call = entries.ToolCall(f"edit{turn_index}", "edit", json.dumps({"path": path}))
    reasoning = generate_prose(400, generator)
    session.append(entries.AssistantMessage(reasoning=reasoning, calls=(read_call, edit_call), stop="calls"))
    source = generate_code(3000, generator)
    session.append(entries.ToolResult(call_id=read_call.id, name="read", text=source, brief="100 lines"))
    diff = f"--- a/{path}\n+++ b/{path}\n@@ -3 +3 @@\n-limit = 1\n+limit = {turn_index}\n"
    access = entries.FileAccess(path, "edit", hunks=(entries.Hunk(3, 1, 1),))
    session.append(entries.ToolResult(call_id=edit_call.id, name="edit", text="Edited.", diff=diff, file=access))
    answer_text = f"{generate_prose(500, generator)}\n\n```python\n{generate_code(300, generator)}\n```"
    answer = session.append(entries.AssistantMessage(text=answer_text))
    return request.id, answer.id


def append_checkpoint(session, number, replaced_ids, generator):
    summary = generate_prose(4000, generator)
    if number == 1:
        summary = f"{FIRST_SUMMARY_POINT} {CHECKPOINT_SEARCH_TERM}.\n\n{summary}"
    messages = tuple(entries.CarriedMessage(index, "request", generate_prose(150, generator)) for index in range(30))
    session.append(
        entries.Compaction(
            number=number,
            title="Token checks",
            summary=summary,
            cause="manual",
            replaced=replaced_ids,
            carried="\n".join(message.text for message in messages),
            carryover=entries.Carryover(mode="ask", messages=messages),
            before=60_000,
            after=9000,
        )
    )


def create_long_session(project, message_count, checkpoint_count):
    """Store a session whose last tenth follows its last checkpoint, and return its id."""
    generator = random.Random(1)
    session = Session.create(project, Clock())
    turn_count = message_count // MESSAGES_PER_TURN
    compacted_turn_count = turn_count * 9 // 10
    number = 0
    for turn_index in range(turn_count):
        replaced_ids = append_turn(session, turn_index, generator)
        if number < min((turn_index + 1) * checkpoint_count // compacted_turn_count, checkpoint_count):
            number += 1
            append_checkpoint(session, number, replaced_ids, generator)
    session.close()
    return session.id


def create_repository(project, file_count):
    for index in range(file_count):
        package_name = f"{WORDS[index // 5000 % len(WORDS)]}{index // FILES_PER_PACKAGE}"
        directory = project / "packages" / package_name / f"part{index // FILES_PER_DIRECTORY}"
        if index % FILES_PER_DIRECTORY == 0:
            directory.mkdir(parents=True)
        (directory / f"{WORDS[index % len(WORDS)]}_{index}.py").touch()
