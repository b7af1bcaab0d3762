"""Shrinking the context without a model. Each `plan_*` function returns a `Pruning` entry for the agent to log.

- `auto`: `AutoPruner`, the default mode. `steps`, `pending_work` and `folds` decide what it replaces.
- `cache_cost`: `count_recached_tokens` and `compute_rewrite_cost`.
- `ttl`: `plan_ttl_pruning`, the `cache-ttl` mode.
- `media`: `plan_media_pruning`, which removes old images in every mode.
- `truncation`: `plan_attachment_trims`, `plan_drop` for the user's drops, and `truncate_to_fit` as the last resort.
- `scope`: the protection rules and the measurement that all of them share.
"""
