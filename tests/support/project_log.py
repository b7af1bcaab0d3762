"""An in-memory session in an in-memory project, pruned as the agent would before each request."""

from deepctx.context.pruning.auto import AutoPruner
from deepctx.context.retention.refetch import find_refetches
from deepctx.session.entries import FileAccess, Hunk, Pruning
from deepctx.util.line_numbers import add_line_numbers
from deepctx.workspace.diff import build_unified_diff
from tests.support.agent import make_text
from tests.support.log import InMemoryLog


class ProjectLog(InMemoryLog):
    def __init__(self, window=200_000, model=None, **settings):
        super().__init__(window, model, **settings)
        self.files = {}
        self._pruner = AutoPruner()
        self.add_user_message("Fix the parser.")

    @property
    def prunings(self):
        return self.iter_entries(Pruning)

    def read_lines(self, path):
        return list(self.files[path]) if path in self.files else None

    def create_file(self, path, line_count):
        """The lines hold no identifiers, so that evidence keeps none of them."""
        self.files[path] = [f"the file {path} has this text at line {number}." for number in range(1, line_count + 1)]
        return list(self.files[path])

    def prune(self):
        for refetch in find_refetches(self.budget):
            self.add_entry(refetch)
        if not self._pruner.should_plan(self.budget, self.now):
            return None
        files = self.context.history.observations.open_files(self.read_lines)
        return self.add_entry(self._pruner.plan_pruning(self.budget, self.now, files))

    def run_step(self, *arguments, **fields):
        result = self.add_step(*arguments, **fields)
        self.prune()
        return result

    def run_commands(self, count, tokens=1000):
        return [self.run_step(make_text(tokens, f"s{len(self.logged_entries):05}")) for _ in range(count)]

    def run_until_pruned(self, tokens=3000):
        """Run commands until a pruning has had the chance to remove every earlier step."""
        self.run_commands(3, tokens)
        pruning_count = len(self.prunings)
        while len(self.prunings) == pruning_count:
            self.run_commands(1, tokens)

    def start_next_request(self, text="Go on."):
        self.add_answer()
        self.add_user_message(text)

    def read_file(self, path, first_line=1, line_count=None):
        lines = self.files[path][first_line - 1 :][:line_count]
        access = FileAccess(path, "read", (Hunk(first_line, len(lines), len(lines)),))
        text = "\n".join(add_line_numbers(lines, first_line))
        return self.run_step(text, "read", arguments={"path": path}, file=access)

    def edit_file(self, path, line_number, *new_lines):
        old_lines = list(self.files[path])
        self.files[path][line_number - 1 : line_number] = new_lines
        hunks = (Hunk(line_number, 1, len(new_lines)),)
        arguments = {"path": path, "old_string": old_lines[line_number - 1], "new_string": "\n".join(new_lines)}
        diff = build_unified_diff(path, old_lines, self.files[path], hunks).text
        return self.run_step("Edited.", "edit", arguments=arguments, file=FileAccess(path, "edit", hunks), diff=diff)

    def count_visible_lines(self, path):
        text = self.text
        return sum(1 for line in self.files[path] if line in text)
