"""`--demo`: the real engine, driven by a scripted model that needs no key and only reads.

`agent_factory` builds the agent and `provider` plays the scripts in `tour` and `answers`. What the scripts say is
computed from real tool results by `source_analysis`, `search_results`, `descriptions` and `summary`.

- `script`: `Step` and `ScriptedCall`, which the scripts yield.
- `project_index`: which files the tour reads. `first_sentences`: how a file describes itself.
- `context_observer`: `ContextObserver`, which infers prunings and compactions from the requests.
- `tour_report`: the closing message. `markdown`: escaping of the project's text.
"""

OPENING_PROMPT = "Give me a tour of this project."
