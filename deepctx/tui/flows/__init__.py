"""Sequences of dialogs. A flow is a coroutine that opens dialogs and acts on their results through a `FlowHost`.

- `host`: the `FlowHost` protocol
- `command_list`: help and the command palette
- `context`: the inspector and the checkpoint browser
- `sessions`: the session picker, deletion and rewind
- `changes`: the review screen and undo
- `subagents`: a sub-agent's transcript
- `handoff`: the review of a summary, then the new session
- `permissions`: approvals, the model's questions, a finished plan and the rule list
- `importing`: the choice and import of another agent's session
- `trust`: project trust
- `first_run`: the welcome screen and the model picker
- `provider_setup`: a provider's address, key and model

To add a dialog, write its flow here and start it from `Dispatcher`. No module here is imported at launch.
"""
