import pytest

from deepctx.mcp.elicitation import ElicitationResponse, Elicitor
from deepctx.permissions.questions import QuestionChannel

COLORS = [{"const": "r", "title": "Red"}, {"const": "g", "title": "Green"}]


def create_elicitor(answers):
    async def answer_question(question):
        return answers.pop(0)

    questions = QuestionChannel(has_user=True)
    questions.connect(answer_question)
    return Elicitor("s", questions)


@pytest.mark.parametrize(
    ("field", "answers", "expected"),
    [
        ({"type": "boolean"}, ["maybe", "No"], False),
        ({"type": "number", "maximum": 2}, ["nan", "3", "1.5"], 1.5),
        ({"type": "integer", "default": 7}, ["1.5", "7"], 7),
        ({"type": "string", "minLength": 2}, ["a", "ab"], "ab"),
        ({"type": "string", "oneOf": COLORS}, ["Blue", "Green"], "g"),
        ({"type": "array", "items": {"anyOf": COLORS}, "minItems": 2}, ["red", "red, g"], ["r", "g"]),
    ],
)
async def test_field_is_asked_until_its_answer_is_valid(field, answers, expected):
    elicitor = create_elicitor(["Answer", *answers, "Send"])
    response = await elicitor.request_form("Why?", {"properties": {"a": field}, "required": ["a"]})
    assert response == ElicitationResponse("accept", {"a": expected})


async def test_answers_are_not_sent_if_the_review_is_declined():
    elicitor = create_elicitor(["Answer", "text", "Decline"])
    response = await elicitor.request_form("Why?", {"properties": {"a": {"type": "string"}}})
    assert response == ElicitationResponse("decline")


async def test_only_an_accepted_web_url_is_opened(monkeypatch):
    opened_urls = []
    monkeypatch.setattr("deepctx.mcp.elicitation.open_browser", opened_urls.append)
    elicitor = create_elicitor(["Decline", "Open 127.0.0.1 in the browser"])
    urls = ["file:///notes.txt", "http://127.0.0.1:1/first", "http://127.0.0.1:1/second"]
    assert [(await elicitor.request_url("Sign in", url)).action for url in urls] == ["decline", "decline", "accept"]
    assert opened_urls == urls[2:]
