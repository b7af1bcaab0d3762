"""The widgets around the chat and the prompt, and the charts that dialogs share with them.

- `header`, `footer`, `status`: `Header`, `Footer` and `StatusLine`, one line each
- `sidebar`: `Sidebar`, and `ContextMeter`, which replaces it on a small terminal
- `sections`, `forecast`: the side panel's lists, and its rows on the next request and compaction
- `subagent_meters`: the side panel's list of running sub-agents
- `draft_size`: `DraftSize`, which counts the draft's attachments
- `gauge`, `size_plot`: `GaugeRenderer` for the context's usage, and a chart of its history
"""
