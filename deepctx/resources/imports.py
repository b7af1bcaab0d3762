"""The `@path` imports of an instruction file."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from deepctx.util.text import truncate_line
from deepctx.workspace.mentions import find_mentions

# An unclosed fence consumes the rest of the text, which keeps the scan linear.
_CODE = re.compile(r"^[ \t]*+(?P<fence>```|~~~).*?(?:^[ \t]*+(?P=fence)|\Z)|`[^`\n]*+`", re.DOTALL | re.MULTILINE)
_DOCUMENT_SUFFIXES = (".md", ".markdown", ".mdx", ".txt")
_TRAILING_PUNCTUATION = ".,;:!?)]*'\""


def find_imports(text: str, importer: Path, warnings: list[str]) -> Iterator[Path]:
    """Yield the files that `text` imports, relative to `importer`. Code is skipped, and `@name` need not be a file."""
    mentions = find_mentions(_CODE.sub(" ", text))
    for name in dict.fromkeys(mention.path.partition("#")[0].rstrip(_TRAILING_PUNCTUATION) for mention in mentions):
        expanded_name = os.path.expanduser(name)  # noqa: PTH111 (Path.expanduser raises for an unknown user)
        target = Path(os.path.normpath(importer.parent / expanded_name))
        if target.is_file():
            yield target
        elif name.lower().endswith(_DOCUMENT_SUFFIXES):
            warnings.append(f"An import in {importer} was left out. {truncate_line(str(target), 300)} does not exist.")
