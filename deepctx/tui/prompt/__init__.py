"""The prompt: the text editor at the bottom of the main screen, with history and completion.

- `box`: `PromptBox`, the widget that the main screen uses. It routes every key press and paste.
- `editor`: `PromptEditor`, a `TextArea` with readline keys and folded pastes.
- `decorations`: the editor's border, placeholder and usage hint.
- `draft`: `DraftCodec`, which converts between the draft and the editor's document; the paste limits.
- `draft_controller`: `DraftController`, the edits that also concern the menu and the history.
- `motions`: cursor motions by grapheme and by word.
- `completion`: the completion candidates for commands, files and history entries.
- `completer`: `Completer`, which keeps the menu in sync with the editor.
- `menu`: `CompletionMenu`, an `OptionList`.
- `file_index`: `FileIndex`, the path search behind `@`.
- `history`: `PromptHistory` (on disk) and `HistoryCursor` (Up and Down).
- `images`: dropped and pasted images.
- `queue_panel`: `QueuePanel`, the list of queued messages.
"""
