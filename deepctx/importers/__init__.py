"""Import of sessions from Claude Code, Codex and pi.

`importer.import_session` copies one into a new deepctx session, and `discovery.find_sessions` lists a directory's.
A reader (`claude_code`, `codex`, `pi`) turns the rows of a `source_file.SourceFile` into the events of `events`, with
help from `content` and `tree`. `writer` logs those events as valid steps.
"""
