"""The agent engine, shared by the TUI and the headless front end.

Front ends use:

- `agent.Agent`: one conversation. Commands are methods; results are events.
- `runtime.AgentRuntime`: the settings, services and limits that agents share.
- `events`: the event types. `errors`: the errors that front ends add hints to.
- `context_editor.ContextEditor` and `metrics.ContextMetrics`: `Agent.editor` and `Agent.metrics`.
- `mention_loader.MentionLoader`: `Agent.mentions`, which reads what a message mentions with `@`.
- `handoff.Handoff`: a new session from a summary, made by `Agent.create_handoff`.
- `plan_approval`: finding a finished plan, and starting work on it.
- `debug_log.DebugLog`: the `--debug` log file.

An `Agent` is composed of:

- `turn_scheduler`, `turn_loop`, `message_queue`, `heartbeat`: when turns run, and their steps.
- `configurator`: applying changes of the model, the mode, the settings and the project directory.
- `user_commands`: the user's `!` commands.
- `model_manager`, `model_caller`: the provider and requests to it.
- `toolset`, `tool_calls`, `loop_detector`, `prefix_manager`: tools and their execution.
- `window_manager`, `compactor`, `summarizer`: keeping requests inside the context window.
- `outdated_files`: telling the model that a file in its context has changed on disk.
- `subagents`, `subagent_run`, `subagent_role`: `Agent.subagents`, which runs `task` calls as further agents.
- `turn_changes`, `file_restorer`: logging the size of a turn's file changes, and reverting them.
- `recorder`: the session log, the context derived from it, and event delivery.
- `scoped_instructions`, `prompt_expander`, `lifecycle_hooks`: the user's rule files, custom commands and hooks.
"""
