"""The tools that the model can call, and the pipeline that runs them.

- `base`: `Tool`, `PreparedCall`, `ToolContext` and `ToolOutcome`, which every tool is written against.
- `registry`: `ToolRegistry`, which maps names to tools.
- `executor`: `ToolExecutor`, the only place where a tool call is authorized and run.
- `builtin`: the built-in tools, one module each.
- `schema`: JSON Schema generation for argument types.
- `aliases`: the tool and argument names of other agents.
- `offering`: `select_offered_specs`, the tools that a given model is told about.
- `truncation`: fitting results to the large-output threshold and to the budget of a step.
- `file_change`, `file_transaction`: the planning, and the approval and write, that the file-changing tools share.
- `directory_listing`: `list_directory`. `environment_message`: the date, git state and names that open a conversation.
- `web_pages`: downloading and converting a page for `fetch`.
- `change_tracking`: which calls need a scan of the project for undo.
- `placeholders`: `reject_placeholders`, which keeps pruning and redaction markers out of files and commands.
- `attachments`: `load_attachments`, for the `@` mentions of a user message.
- `working_files`: `read_current_lines`, the file content that the working set is built from.
- `tool_hooks`, `hook_inputs`, `hook_edits`: the hooks of a call, their input, and the files that they change.
"""
