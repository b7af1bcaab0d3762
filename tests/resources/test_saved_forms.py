"""Resource files as people really save them read like clean ones."""

import pytest

from deepctx.resources.loader import load_resources

DOCUMENTS = {
    ".claude/skills/release/SKILL.md": "---\nname: release\ndescription: Cut a release\n---\nTag it.\n",
    ".claude/commands/fix.md": "---\ndescription: Fix an issue\nargument-hint: NUMBER\n---\nFix $0.\n",
    ".claude/agents/reviewer.md": "---\ndescription: Reviews\ntools: Read, Grep\n---\nReview it.\n",
    ".claude/rules/api.md": "---\npaths:\n  - src/api/**\n---\nValidate it.\n",
}


def load_documents(project, transform_line):
    for name, text in DOCUMENTS.items():
        path = project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{transform_line(line)}\n" for line in text.splitlines()))
    return load_resources(project, lambda path: None, str)


@pytest.mark.parametrize("line_format", ["\x1b[32m{}\x1b[0m", "{}\x1b[0m"])
def test_color_codes_change_nothing(project, line_format):
    expected = load_documents(project, str)
    assert expected.skills[0].description == "Cut a release"
    assert load_documents(project, line_format.format) == expected
