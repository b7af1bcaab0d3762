"""What stays in view when tool calls leave the context, in order of priority.

- `open_reads`: `get_read_status`, the reads that the model has not acted on yet.
- `working_set`: `select_working_set`, the code being edited, as it is on disk.
- `evidence`: `select_evidence`, single lines that the model is likely to need.
- `records`: `build_record` and `build_merged_record`, the account of the pruned calls.
- `retained`: `select_retained_content`, the working set and evidence within their token limits.
- `refetch`: `find_refetches`, the results that repeat what a pruning removed.
- `snapshot`: `RetentionSnapshot`, the inputs that these share.
"""
