"""The headless front end, `deepctx -p`: one turn or one slash command.

- `runner.run_headless`: the entry point; returns the exit status.
- `output.OutputWriter`: prints the answer or the JSON events. `json_events`: builds those events.
- `importing.import_with_progress_bar`: `--import FILE`.
- `stdin.read_piped_input`: reads the text that is piped in.
"""
