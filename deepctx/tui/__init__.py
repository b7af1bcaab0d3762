"""The full-screen interface, and the only package that imports Textual.

- `launch`: `run_tui`, the entry point
- `app`: `DeepctxApp`, which holds the themes and the stylesheet, deepctx.tcss
- `main_screen`: `MainScreen`, which lays out the widgets and passes the agent's events to them
- `dispatcher`: `Dispatcher`, which runs submitted lines in order and starts flows
- `flows`, `dialogs`: sequences of dialogs, and the dialogs themselves
- `panels`, `chat`, `prompt`: the main screen's widgets
- `render`, `theme`, `key_hints`: styled lines, colors, and hints built from bindings
- `terminal`, `input_parser`, `editor`: the terminal driver, the clipboard, notifications and `$EDITOR`
- `textual_compat`: every use of a private Textual API
"""
