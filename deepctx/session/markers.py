"""Fixed text that deepctx puts in messages and recognizes later."""

# The start of the result of a call that the user refused, and its longer form before a typed reason.
USER_REFUSAL = "The user refused this call."
REFUSAL_REASON_PREFIX = f"{USER_REFUSAL} They said: "

# Placeholders for content that was removed from the context. Tools refuse to write them to a file.
CLEARED = "[Old tool result content cleared]"
IMAGE_REMOVED = "[image data removed - already processed by model]"
MEDIA_REMOVED = "[media reference removed - already processed by model]"
# The prefix of every other placeholder. The rest says how to retrieve the content.
OMITTED = "[deepctx omitted"
