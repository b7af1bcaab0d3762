"""Rendering of text, Markdown and diffs into styled rows. Nothing here depends on the agent.

- `rows`: `Span`, `Row` and `Frame`, and word wrapping.
- `lines`: layout helpers for single lines, and the `Panel` widget that displays them.
- `paint`: conversion of rows to Textual strips in the colors of a palette.
- `markdown`: `MarkdownRenderer`, which renders a reply while it streams. It uses `inline`, `code_block` and `table`.
- `highlight`: syntax highlighting.
- `diff`: unified diffs with line numbers.
- `documents`: lazily rendered documents for the dialogs.
"""
