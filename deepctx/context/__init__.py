"""The context: what the model is sent, derived from the session log. Nothing here writes to the log or to a file.

- `state`: `Context` and `build_context`, all state derived from a log.
- `history`, `items`: `History`, the list of `Item`s that becomes a request's messages.
- `rewrites`: `apply_pruning` and `apply_compaction`, the pure list transformations.
- `budget`: `Budget`, the window's limits and current usage.
- `gauge`, `gauge_grid`, `breakdown`, `inventory`: that usage by category and by item.
- `forecast`: the steps until the next compaction, and the cost of the next request.
- `dropped_points`: what one summary said and the next does not.
- `token_estimator`, `tokenizer`: token counts, calibrated against the server's.
- `usage`: `UsageTracker`, cost and cache statistics.
- `request`: `build_request`. `breakpoints`: the positions that it marks for the provider's cache.
- `pruning/`: shrinking the context without a model. `retention/`: what stays in view when it does.
- `tracking/`: the recent messages and files that retention works on.
- `compaction`, `summary_prompts`, `transcript`, `summary_validation`: replacing old items with a summary.
- `carryover`, `carried_messages`, `carryover_format`, `outline`: what code preserves beside that summary.
- `handoff`: `plan_handoff`, the checkpoint with which a new session starts.
- `state_notes`: `build_state_note`, which tells the model about pins and the mode.
- `silent_truncation`: `detect_hidden_window`.
"""
