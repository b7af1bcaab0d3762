"""Helpers that every layer may import.

- `clock`: `Clock`, the injectable source of time.
- `directory_id`: recognizing a directory after a rename.
- `directory_watcher`: `DirectoryWatcher`, which reports what changed in a tree without a scan.
- `errors`: `DeepctxError` and its subclasses.
- `files`: bounded reads and atomic writes.
- `file_rewrite`: replacing a file's content while keeping its links and metadata.
- `formatting`: tables, dates and numbers as text.
- `git`: `find_repository_root`.
- `git_runner`: `run_git`, and the command line and environment with which every git process is started.
- `interpreter`: `tune_interpreter`, which makes imports lazy for the whole process.
- `line_numbers`: the sparse line numbers of file content that the model is shown.
- `markup`: tagged blocks for text that is sent to the model but was not typed by the user.
- `network`: `is_loopback_host`.
- `redaction`: `Redactor`, which replaces secret values with masks.
- `secret_files`: which paths are secrets files, and `SecretFileScanner`.
- `secret_history`: `SecretHistoryScanner`, for the versions of secrets files that git holds.
- `secret_values`: which values in a secrets file or the environment are secret.
- `text`: sanitizing and shortening strings.
- `word_search`: `search_words`, a ranked search for all words of a query.
- `globs`: `translate_glob`.
"""
