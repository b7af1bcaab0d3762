"""Child processes: starting commands, capturing their output, and terminating everything that they started.

- `runner`: the `CommandRunner` protocol and `LocalCommandRunner`, which starts bash without confinement.
- `jobs`: `JobManager` and `Job`, for running commands and what they leave in the background.
- `output_buffer`: `OutputBuffer`, which masks secrets and moves large output to a file.
- `output_preview`: `format_preview`, the parts of large output that the model sees.
- `environment`: `build_child_environment`, which removes the providers' keys.
- `groups`: process group termination, and the `Watchdog` that does it if deepctx is killed.
- `hooks`: `HookRunner`. `hook_process` runs one hook, and `hook_results` interprets its output.
"""
