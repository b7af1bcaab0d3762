from deepctx.context.carryover import build_carryover
from deepctx.context.carryover_format import format_carryover
from deepctx.context.summary_prompts import build_compaction_prompt
from deepctx.session.entries import Attachment, FileAccess, Notice, Pin, PlanItem
from tests.support.agent import make_text
from tests.support.log import InMemoryLog


def get_carryover(log, available_tokens=10_000):
    return format_carryover(build_carryover(log.budget, len(log.logged_entries), available_tokens))


def test_requests_are_marked_answered_or_still_open():
    log = InMemoryLog()
    log.add_user_message("First.", attachments=(Attachment("notes.md", "long"),))
    log.add_answer()
    log.add_user_message("Second.")
    log.add_step()
    text = get_carryover(log)
    assert (
        "<user answered>\nFirst.\n(attached: notes.md)\n</user>\n"
        '<answer id="2">\nDone.\n</answer>\n'
        "<user still open>\nSecond.\n</user>"
    ) in text


def test_when_requests_outgrow_their_share_the_first_the_pinned_the_short_and_the_newest_stay_whole():
    log = InMemoryLog()
    request = []
    for number in range(30):
        request.append(log.add_user_message("Never use tabs." if number == 3 else make_text(400, f"w{number:02}")))
        log.add_answer()
    log.add_entry(Pin(text=request[7].text, target=request[7].id))
    text = get_carryover(log)
    whole = {number for number, request in enumerate(request) if request.text in text}
    assert {0, 3, 7, 28, 29} <= whole
    assert len(whole) < 10
    assert all(f"recall {request[number].id}]" in text for number in set(range(30)) - whole)
    assert log.budget.count_tokens(text) < 4000


def test_thousands_of_requests_still_fit_their_share():
    log = InMemoryLog()
    for number in range(3000):
        log.add_user_message(f"Request number {number}, in a few words.")
        log.add_answer()
    text = get_carryover(log)
    assert "Request number 0," in text
    assert "Request number 2999," in text
    assert "left out" in text
    assert log.budget.count_tokens(text) < 4000


def test_the_plan_skills_and_ledger_are_carried():
    log = InMemoryLog()
    log.add_user_message()
    log.add_step(tool="plan", plan=(PlanItem("Parse", "done"), PlanItem("Print", "active")))
    log.add_step("Always tidy up.", "skill", skill="tidy")
    log.add_step(tool="edit", file=FileAccess("a.py", "edit"))
    log.add_step(tool="read", file=FileAccess("a.py", "read"))
    log.add_step(tool="read", file=FileAccess("b.py", "read"))
    text = get_carryover(log)
    assert "- [done] Parse\n- [active] Print" in text
    assert '<instructions skill="tidy">\nAlways tidy up.' in text
    assert "You changed: a.py\nYou read: b.py" in text


def test_a_skill_too_long_for_the_window_is_named_instead():
    log = InMemoryLog()
    log.add_user_message()
    log.add_step(make_text(5000), "skill", skill="huge")
    assert 'skill="huge">\n(too long to keep here; load it again)' in get_carryover(log)


def test_a_long_first_request_and_a_long_open_one_before_the_newest_stay_whole():
    for answered in (True, False):
        log = InMemoryLog()
        if not answered:
            log.add_user_message("Hello.")
            log.add_answer()
        long = log.add_user_message(make_text(5000))
        log.add_answer() if answered else log.add_step()
        log.add_user_message("Go on.")
        assert long.text in get_carryover(log)


def test_a_request_counts_as_answered_only_if_its_own_turn_ended_in_an_answer():
    log = InMemoryLog()
    log.add_user_message("Rejected by the server.")
    log.add_entry(Notice(text="400", level="error"))
    log.add_user_message("Stopped with Esc.")
    log.add_answer("I will", stop="interrupted")
    log.add_user_message("Retried.")
    log.add_entry(Notice(text="500", level="error"))
    log.add_answer()
    log.add_user_message("Amended.")
    log.add_step()
    log.add_user_message("The amendment.")
    log.add_answer()
    messages = build_carryover(log.budget, len(log.logged_entries), 10_000).messages
    statuses = [message.status for message in messages if message.kind == "request"]
    assert statuses == ["failed", "interrupted", "answered", "", "answered"]


def test_the_last_three_answers_are_whole_and_older_ones_are_shortened_or_counted():
    log = InMemoryLog()
    answers = []
    for number in range(60):
        log.add_user_message(f"Request {number}.")
        answers.append(log.add_answer(make_text(600, f"a{number:02}")))
    text = get_carryover(log)
    assert [answer for answer in answers if answer.text in text] == answers[-3:]
    assert f"recall {answers[-4].id}]" in text
    assert f"answers left out, within ids {answers[0].id}-" in text
    assert log.budget.count_tokens(text) <= 7000


def test_an_answer_larger_than_its_share_leaves_tokens_for_the_one_before():
    log = InMemoryLog()
    log.add_user_message()
    log.add_answer("Options: A, B or C.")
    log.add_user_message()
    large_answer = log.add_answer(make_text(20_000))
    text = get_carryover(log)
    assert "Options: A, B or C." in text
    assert f"recall {large_answer.id}]" in text


def test_a_short_rule_outlasts_long_requests_and_repeated_short_ones():
    rule = "From now on, never edit anything under vendor/ without asking me."
    for make_request in (lambda number: make_text(150, f"w{number:03}"), lambda number: "continue"):
        log = InMemoryLog()
        for number in range(400):
            log.add_user_message(rule if number == 1 else make_request(number))
            log.add_answer()
        carryover = build_carryover(log.budget, len(log.logged_entries), 10_000)
        assert carryover.dropped_request_ids
        assert rule in format_carryover(carryover)


def test_a_finished_plan_is_not_carried():
    log = InMemoryLog()
    log.add_user_message()
    log.add_step(tool="plan", plan=(PlanItem("Parse", "done"),))
    assert "Your plan" not in get_carryover(log)


def test_a_reply_to_a_question_is_carried_with_the_question():
    log = InMemoryLog()
    log.add_user_message()
    log.add_step("SQLite", "ask", arguments={"question": "Which database?"})
    assert '<user question="Which database?">\nSQLite\n</user>' in get_carryover(log)


def test_the_summary_prompt_promises_the_user_messages_only_if_all_are_kept_whole():
    log = InMemoryLog()
    for number in range(10):
        log.add_user_message(make_text(400, f"w{number:02}"))
        log.add_answer()

    def build_prompt(available_tokens):
        return build_compaction_prompt(build_carryover(log.budget, len(log.logged_entries), available_tokens), 100, "")

    assert "do not copy them: the user's messages, your last final answer." in build_prompt(100_000)
    assert "do not copy them: your last final answer. Some of the user's messages will be cut" in build_prompt(5000)
