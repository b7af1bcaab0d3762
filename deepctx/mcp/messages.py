"""The parts of a user message that come from servers: prompts, and the resources that `@SERVER:URI` mentions."""

from collections.abc import Callable

from msgspec.structs import replace

from deepctx.mcp.catalog import PromptDefinition
from deepctx.mcp.manager import McpManager
from deepctx.mcp.server import McpServerHandle
from deepctx.session.entries import Attachment, Image, UserMessage
from deepctx.tools.attachments import MAX_ATTACHED_TEXT_BYTES, MAX_ATTACHMENTS
from deepctx.util.errors import DeepctxError, UsageError
from deepctx.util.markup import wrap_if_tagged
from deepctx.util.text import sanitize_text, split_arguments, truncate_line
from deepctx.workspace.text_files import normalize_text

type Redact = Callable[[str], str]


def format_prompt_usage(prompt: PromptDefinition) -> str:
    """Return the argument syntax, such as `CITY [STATE]`."""
    words = [item.name.upper() if item.is_required else f"[{item.name.upper()}]" for item in prompt.arguments]
    return truncate_line(" ".join(words), 200)


async def expand_prompt(
    server: McpServerHandle, prompt: PromptDefinition, argument: str, redact: Redact
) -> UserMessage:
    """Get `prompt` from its server. Mentions in its text attach nothing, and it cannot imitate deepctx's tags."""
    message = await server.get_prompt(prompt.name, _bind_arguments(prompt, argument))
    if not (message.text.strip() or message.attachments or message.images):
        raise DeepctxError(f"The prompt {truncate_line(prompt.name, 60)} is empty.")
    text = wrap_if_tagged(redact(sanitize_text(message.text))).strip() or f"Prompt: {truncate_line(prompt.name, 60)}"
    attachments = _convert_attachments(server.name, message.attachments, redact)
    _check_size([text, *(attachment.text for attachment in attachments)])
    return replace(message, text=text, attachments=tuple(attachments))


async def load_resources(manager: McpManager, text: str, redact: Redact) -> UserMessage:
    """Return a message without text that holds the mentioned resources. Raise DeepctxError if one cannot be read."""
    mentions = manager.find_resource_mentions(text)
    if len(mentions) > MAX_ATTACHMENTS:
        raise DeepctxError(f"The message has {len(mentions)} resources, and the limit is {MAX_ATTACHMENTS}.")
    attachments: list[Attachment] = []
    images: list[Image] = []
    for mention in mentions:
        try:
            if manager.is_server_denied(mention.server_name):
                raise DeepctxError("A deny rule covers it.")
            contents = await manager.get_server(mention.server_name).read_resource(mention.uri)
            attachments += _convert_attachments(mention.server_name, contents.attachments, redact)
            _check_size([attachment.text for attachment in attachments])
        except DeepctxError as error:
            label = f"{mention.server_name}:{truncate_line(mention.uri, 200)}"
            raise DeepctxError(f"Cannot attach {label}: {error}") from None
        images += contents.images
    return UserMessage(text="", attachments=tuple(attachments), images=tuple(images))


def _bind_arguments(prompt: PromptDefinition, argument: str) -> dict[str, str]:
    """Words are `NAME=VALUE` or positional. The last positional parameter takes all remaining words."""
    names = [item.name for item in prompt.arguments]
    names_by_key = {name.lower(): name for name in names}
    words = split_arguments(argument)
    values = {}
    positional_words = []
    for word in words:
        key, separator, value = word.partition("=")
        if separator and key.lower() in names_by_key:
            values[names_by_key[key.lower()]] = value
        else:
            positional_words.append(word)
    unbound_names = [name for name in names if name not in values]
    values |= dict(zip(unbound_names, positional_words, strict=False))
    if len(positional_words) > len(unbound_names):
        if not unbound_names:
            raise UsageError(f"Too many arguments. The prompt takes: {format_prompt_usage(prompt)}")
        values[unbound_names[-1]] = " ".join(positional_words[len(unbound_names) - 1 :])
        if len(names) == 1:  # free text keeps its quotes, backslashes and line breaks
            values[names[0]] = argument
    if missing_names := [item.name for item in prompt.arguments if item.is_required and item.name not in values]:
        missing = truncate_line(", ".join(missing_names), 200)
        raise UsageError(f"Missing argument: {missing}. The prompt takes: {format_prompt_usage(prompt)}")
    return values


def _convert_attachments(server_name: str, attachments: tuple[Attachment, ...], redact: Redact) -> list[Attachment]:
    return [
        Attachment(redact(truncate_line(f"{server_name}:{item.path}", 400)), redact(normalize_text(item.text)))
        for item in attachments
    ]


def _check_size(texts: list[str]) -> None:
    if sum(len(text.encode()) for text in texts) > MAX_ATTACHED_TEXT_BYTES:
        raise DeepctxError(f"The attached text of a message is limited to {MAX_ATTACHED_TEXT_BYTES >> 20} MB.")
