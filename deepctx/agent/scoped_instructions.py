"""Sends an instruction file as a message when the model first touches a path that it applies to."""

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from deepctx.agent.events import EntryLogged, Event, SessionOpened
from deepctx.agent.model_manager import ModelManager
from deepctx.agent.recorder import SessionRecorder
from deepctx.agent.runtime import AgentRuntime
from deepctx.agent.toolset import Toolset
from deepctx.context.carryover import INSTRUCTIONS_SHARE
from deepctx.resources.instructions import InstructionReader
from deepctx.session.entries import AssistantMessage, Instruction, Note, Rewind, ToolResult, UserMessage
from deepctx.session.history import decode_arguments
from deepctx.util.git import list_project_directories

TOO_LARGE_TEXT = "This file has rules for paths that you work on, but is too large to keep here. Read it."

_COMMAND_PATH = re.compile(r"(?<![\w./-])[\w./-]{3,200}(?![\w./-])")
_MAX_COMMAND_WORDS = 40
_DEPENDENCY_DIRECTORIES = frozenset({"node_modules", "site-packages", "vendor", ".git"})  # not the project's rules


class ScopedInstructionSender:
    """Collects touched paths from the agent's log. A message, unlike a changed system prompt, keeps the cache."""

    def __init__(self, runtime: AgentRuntime, recorder: SessionRecorder, models: ModelManager, tools: Toolset) -> None:
        self._runtime = runtime
        self._recorder = recorder
        self._models = models
        self._tools = tools
        self._touched_names: dict[str, None] = {}  # an ordered set
        self._readers: dict[Path, InstructionReader] = {}  # by subdirectory, until the next user message
        self._launch_directories: dict[Path, list[Path]] = {}  # by `cwd`, until the next user message
        recorder.subscribe(self._handle_event)

    def send_pending_instructions(self) -> None:
        """Log each file that applies to a newly touched path and is not in the context. Call only between steps."""
        self._report_warnings(self._runtime.resources.warnings)  # of files that have changed since the launch
        if not self._touched_names:
            return
        cwd = self._runtime.cwd
        paths = [path.resolve() for name in self._touched_names if (path := cwd / name).is_file()]
        self._touched_names.clear()
        if cwd not in self._launch_directories:
            self._launch_directories[cwd] = list_project_directories(cwd.resolve())
        launch_directories = self._launch_directories[cwd]
        instructions = [
            instruction
            for path in paths
            if path.is_relative_to(launch_directories[0])
            for instruction in self._find_instructions(path, launch_directories)
        ]
        for instruction in dict.fromkeys(instructions):
            self._send_instruction(instruction)

    def _handle_event(self, event: Event) -> None:
        match event:
            case EntryLogged(ToolResult() as result):
                self._touched_names |= dict.fromkeys(access.path for access in result.file_accesses)
            case EntryLogged(UserMessage(attachments=attachments)):
                self._readers.clear()
                self._launch_directories.clear()
                self._touched_names |= dict.fromkeys(re.sub(r":[-\d]+\Z", "", file.path) for file in attachments)
            case EntryLogged(AssistantMessage(calls=calls)):
                for call in calls:
                    if call.name == "bash":
                        words = _COMMAND_PATH.finditer(str(decode_arguments(call).get("command")))
                        self._touched_names |= dict.fromkeys(word[0] for word in islice(words, _MAX_COMMAND_WORDS))
            case EntryLogged(Rewind()) | SessionOpened():
                self._touched_names.clear()

    def _find_instructions(self, path: Path, launch_directories: list[Path]) -> list[Instruction]:
        root = launch_directories[0]
        instructions: list[Instruction] = []
        rules = list(self._runtime.resources.scoped_rules)
        for directory in reversed(path.parents[: len(path.parts) - len(root.parts) - 1]):
            if directory in launch_directories:
                continue
            if directory.name in _DEPENDENCY_DIRECTORIES:
                break
            reader = self._read_directory(directory)
            instructions += reader.instructions
            rules += reader.scoped_rules
        return instructions + [file for rule in rules if rule.scope.match(str(path)) for file in rule.instructions]

    def _read_directory(self, directory: Path) -> InstructionReader:
        if directory not in self._readers:
            warnings: list[str] = []
            reader = InstructionReader(self._runtime.cwd, self._tools.validate_resource_path, warnings)
            reader.read_directory(directory)
            self._readers[directory] = reader
            self._report_warnings(warnings)
        return self._readers[directory]

    def _send_instruction(self, instruction: Instruction) -> None:
        context = self._recorder.context
        text = self._recorder.session.redactor.redact(instruction.text)
        sent_notes = context.history.instruction_notes
        known_texts = [file.text for file in context.prefix.instructions] + [note.text for note in sent_notes.values()]
        if text in known_texts:
            return
        budget = self._models.get_budget()
        other_texts = [note.text for note in sent_notes.values() if note.path != instruction.path]
        if sum(map(budget.count_tokens, [text, *other_texts])) > budget.post_compaction_tokens * INSTRUCTIONS_SHARE:
            if any(note.path == instruction.path and note.text == TOO_LARGE_TEXT for note in sent_notes.values()):
                return
            text = TOO_LARGE_TEXT
            self._report_warnings([f"{instruction.path} does not fit in this window, so the model is told to read it."])
        self._recorder.record(Note(text=text, kind="instructions", path=instruction.path))

    def _report_warnings(self, warnings: Iterable[str]) -> None:
        for warning in self._runtime.filter_new_warnings(warnings):
            self._recorder.record_notice(warning, "warning")
