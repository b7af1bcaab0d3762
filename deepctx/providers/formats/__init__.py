"""The wire formats. `anthropic`, `chat`, `responses` and `ollama` each export a RequestEncoder and a StreamParser.

They share `base` (those two abstract classes), `history` (incremental encoding of the messages), `inputs` (adapting
results and user messages), `layout` (the order of a reply's blocks) and `schemas` (portable tool schemas).
`chat` and `responses` also share `content_parts` (OpenAI's encoding of text and images).
"""
