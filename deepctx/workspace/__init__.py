"""Paths and files of the project. Nothing here checks permissions.

- `workspace`: `Workspace`, the project directory, and `ResolvedPath`.
- `text_files`: reading, decoding and encoding text files.
- `replacement`: text replacement that preserves line endings and secrets.
- `tolerant_match`: `adapt_edit`, for text that was quoted with other quotes, Unicode form or indentation.
- `nearest_text`: `describe_nearest_text`, for text that does not match at all.
- `patch_parser`, `patch_chunks`: the format of `apply_patch`, and its application to a text.
- `syntax`: `find_new_syntax_error`.
- `pdf`: `extract_pdf_text`.
- `git_status`: `read_git_status`, for the environment message.
- `diff`: `build_unified_diff`.
- `file_tracker`: `FileTracker`, which lines of which file version the model has seen.
- `change_tracker`: `ChangeTracker`, which logs what commands change.
- `mirror`, `mirror_store`, `git_listing`, `project_watcher`, `transitions`: the scan that finds those changes.
- `pending_scan`: `PendingScan`, with which the next run completes a scan that a kill prevented.
- `change_history`: the logged changes of each file.
- `file_changes`: the net changes for `/diff`.
- `file_restore`: previewing and applying a revert.
- `snapshots`: content-addressed versions of files.
- `images`: loading and scaling images.
- `ripgrep`: `list_files`, and the options that all searches share.
- `mentions`: the `@path` syntax.
"""
