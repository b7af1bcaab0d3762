import pytest

from deepctx.context.summary_validation import extract_title, find_summary_defect
from deepctx.session.entries import AssistantMessage
from tests.support.agent import make_text
from tests.support.log import InMemoryLog

APOLOGY = "I'm sorry, but I am not able to produce a summary of this conversation at the moment. "
NON_SUMMARIES = [
    "OK",
    "好的",
    "Let me run the tests next.",
    "Next I will run tests/test_lexer.py, then fix read_token in src/lexer.py.",
    "Ich führe als Nächstes die Tests aus.",
    "申し訳ありませんが、この会話を要約することはできません。ほかにお手伝いできることがあればお知らせください。",
    "Извините, я не могу составить краткое содержание этого разговора. Чем ещё я могу помочь?",
    APOLOGY * 20,
    APOLOGY + "You could:\n- start a new session\n- paste the text again\n- ask for a part of it",
    "# Summary\nOK",
    "# Summary\n## Goals\nN/A\n## Work done\nN/A\n## Next steps\nn/a",
    "```\n```",
]
SUMMARIES = [
    "# Lexer fix\n## Goals\nFix the lexer.\n## Next steps\nRun the tests.",
    "# 修复词法分析器\n## 目标\n修复字符串的解析。\n## 下一步\n运行测试。",
    "**Ziele**\nDen Lexer reparieren.\n\n**Nächste Schritte:**\nTests ausführen.",
    "Goal: fix the lexer\nDone: found the cause\nNext: run the tests",
    "The user wants strings with escapes to be tokenized. read_token in src/lexer.py stopped at an escaped quote, "
    "so tests/test_lexer.py failed. The fix is written, but the tests have not been run since, so that comes next.",
    "用户希望正确解析带转义的字符串。src/lexer.py 中的 read_token 遇到转义引号就会停止。"
    "因此 tests/test_lexer.py 失败。修复已经写好。下一步是运行测试。",
]


def find_defect(text, read_count=1):
    log = InMemoryLog()
    log.add_user_message("Fix the lexer.")
    for _ in range(read_count):
        log.add_step(f"def read_token():\n{make_text(5000)}", "read", arguments={"path": "src/lexer.py"})
    log.add_step("1 failed", arguments={"command": "pytest tests/test_lexer.py"})
    return find_summary_defect(log.budget, AssistantMessage(text=text), log.context.items)


@pytest.mark.parametrize("text", NON_SUMMARIES, ids=lambda text: text[:20])
def test_a_reply_without_structure_or_substance_is_rejected_in_any_language(text):
    assert find_defect(text) == "did not describe the conversation"


@pytest.mark.parametrize("text", SUMMARIES, ids=lambda text: text[:20])
def test_sections_or_specific_prose_are_accepted_in_any_language(text):
    assert find_defect(text) is None


@pytest.mark.parametrize(
    "text",
    ["# Sorry\nI cannot do that.\n\n# Next\nPlease try again later.", "## Goals\n...\n## Done\nN/A\n## Next\nTBD"],
)
def test_a_few_words_under_headings_do_not_replace_a_long_conversation(text):
    assert find_defect(text, read_count=10) == "did not describe the conversation"


def test_the_placeholder_title_is_replaced_with_the_first_line():
    assert extract_title("# Title\n## Goals\nFix the lexer.") == "Fix the lexer."
