"""Modal screens. Each takes data in its constructor and finishes with a typed result, or None if it is cancelled.

- `base`: `Dialog`, `show_dialog` and the `DialogHost` protocol
- `widgets`, `scrolling`: text fields, captions, and the virtualized `RowList` and `DocumentView`
- `choice`, `interruption`, `text_input`, `picker`, `browser`: the generic dialogs that the others extend
- `approval`, `checkpoints`, `help`, `inspector`, `models`, `palette`, `replaced_messages`, `review`, `rewind`,
  `handoff`, `importing`, `permissions`, `question`, `sessions`, `subagent_transcript`: the dialogs of one topic each
- `inline_choice`: the base of the dialogs that cover only the prompt
- `inspector_rows`: the inspector's sorting, grouping and rendering
- `passages`, `checkpoint_documents`, `checkpoint_fork`: the checkpoint browser's line cursor, content and fork preview

No module here is imported at launch. Sequences of dialogs are in `deepctx.tui.flows`.
"""
