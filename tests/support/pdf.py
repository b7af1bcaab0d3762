"""Minimal PDF documents for tests."""


def build_pdf(*page_texts):
    """Return an uncompressed PDF with one line of ASCII text on each page. PDFium rebuilds the missing xref table."""
    page_ids = range(3, 3 + 2 * len(page_texts), 2)
    references = " ".join(f"{page_id} 0 R" for page_id in page_ids)
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{references}]/Count {len(page_ids)}>>"]
    resources = "<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    for page_id, text in zip(page_ids, page_texts, strict=True):
        content = f"BT /F1 12 Tf 5 50 Td ({text}) Tj ET"
        objects.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Resources{resources}/Contents {page_id + 1} 0 R>>"
        )
        objects.append(f"<</Length {len(content)}>>\nstream\n{content}\nendstream")
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF\n".encode()
