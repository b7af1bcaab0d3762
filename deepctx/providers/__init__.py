"""Model providers: one `Provider` protocol over four HTTP wire formats.

For other packages:

- `base`: the `Provider` protocol, `Request`, `ModelInfo`, stream events and errors.
- `http_provider`: `create_provider`, which builds the provider that the settings name.
- `caching`: where a model's prompt cache is written, and how much of it survives an edit.
- `model_aliases`: `find_model`, which resolves a name such as `sonnet`.
- `profiles`: `PROFILES`, each provider's label, defaults and dialect.

Behind them, in the order of a request: `endpoint` resolves the URL and headers; `discovery`, `pricing` and `families`
feed `model_info`; `formats` encodes the body; `transport` and `sse` carry it; `response_builder`, `stop_reasons`
and `inline_markup` assemble the reply; `errors`, `fallbacks` and `retries` decide what follows a failed attempt,
and `error_messages` describes it. `json_values` reads a server's JSON, and `price_lookup` is `pricing`'s subprocess.
"""
