"""Extracting the text of a PDF."""

import threading
from contextlib import closing

lazy import pypdfium2  # type: ignore[import-untyped]

from deepctx.util.errors import ToolError

PDF_SIGNATURE = b"%PDF-"
MAX_PAGES = 2000
_PDFIUM_LOCK = threading.Lock()  # PDFium is not thread-safe, even across documents
_SOFT_HYPHENS = str.maketrans("", "", "\x02\ufffe")  # what PDFium leaves where it joined a hyphenated word


def extract_pdf_text(name: str, data: bytes) -> str:
    """Return each page's text under a `[page N]` line. Blocks. `name` is for error messages."""
    try:
        with _PDFIUM_LOCK, closing(pypdfium2.PdfDocument(data)) as document:
            if len(document) > MAX_PAGES:
                raise ToolError(f"{name} has {len(document):,} pages, and the limit is {MAX_PAGES:,}.")
            return "".join(f"[page {index + 1}]\n{_extract_page(document, index)}\n" for index in range(len(document)))
    except pypdfium2.PdfiumError:
        raise ToolError(f"{name} is a damaged or password-protected PDF.") from None


def _extract_page(document: pypdfium2.PdfDocument, index: int) -> str:
    with closing(document[index]) as page, closing(page.get_textpage()) as text_page:
        text: str = text_page.get_text_bounded()
    return text.translate(_SOFT_HYPHENS).strip() or "[no text; the page may be a scan]"
