"""What the user can do while a turn runs or after stopping it: `!` commands, and asking again."""

from deepctx.session.entries import Note
from tests.support.agent import ScriptedModel, make_agent, make_tool_call, make_tool_reply, run_turn
from tests.support.screen import open_screen
from tests.support.server import Reply


def list_shell_notes(agent):
    return [note.text for note in agent.session.iter_entries(Note) if note.kind == "shell"]


async def test_a_command_runs_during_a_turn_and_reaches_its_next_step(model, gate):
    model.queue_replies(Reply(calls=[("glob", {"pattern": "*"})], start_gate=gate))
    async with open_screen() as screen:
        await screen.submit_text("go")
        await screen.wait_until(lambda: model.requests)
        await screen.submit_text("!echo $((6 * 7))00")
        await screen.wait_for_text("4200")
        await screen.wait_until(lambda: screen.agent.interrupt_target == "turn")
        gate.set()
        await screen.wait_for_text("Done.")
        assert screen.text.count("4200") == 1
    assert "4200" in model.requests[1].text
    assert not model.rejections


async def test_a_command_that_outlives_the_turn_is_logged_and_asks_for_no_reply(model, gate, project):
    model.queue_replies(Reply("Answered.", start_gate=gate))
    async with open_screen() as screen:
        await screen.submit_text("go")
        await screen.submit_text("!until [ -e flag ]; do sleep 0.05; done; echo $((6 * 7))00")
        await screen.submit_text("!echo $((5 * 5))00")
        await screen.wait_for_text("2500")
        gate.set()
        await screen.wait_until(lambda: not screen.agent.is_busy)
        (project / "flag").touch()
        await screen.wait_until(lambda: len(list_shell_notes(screen.agent)) == 2)
        await screen.wait_for_text("4200")
        assert screen.text.count("until [") == 1
        assert screen.text.index("4200") < screen.text.index("2500")
    assert len(model.requests) == 1


async def test_esc_stops_the_command_before_the_turn(model, gate):
    model.queue_replies(Reply("Answered.", start_gate=gate))
    async with open_screen() as screen:
        await screen.submit_text("go")
        await screen.submit_text("!sleep 600")
        await screen.wait_for_text("Esc stop your command")
        await screen.press("escape")
        await screen.wait_until_hidden("stop your command")
        gate.set()
        await screen.wait_for_text("Answered.", "interrupted before it finished")


async def test_f5_asks_again_for_a_reply_that_was_stopped_while_streaming(model, gate):
    model.queue_replies(Reply("The first words", end_gate=gate), "The whole reply.")
    async with open_screen() as screen:
        await screen.submit_text("explain it")
        await screen.wait_for_text("The first words")
        await screen.press("escape")
        await screen.wait_for_text("F5 asks the model again")
        await screen.press("f5")
        await screen.wait_for_text("The whole reply.")
    assert model.requests[-1].text.count("explain it") == 1
    assert "asks for it again" in model.requests[-1].text
    assert not model.rejections


async def test_f5_continues_a_turn_whose_call_a_crash_left_open(model, project):
    agent = make_agent(project, ScriptedModel("First answer."))
    await run_turn(agent, "go")
    agent.session.append(make_tool_reply(make_tool_call("bash", command="touch ran")))
    await agent.close()
    async with open_screen(make_agent(project, ScriptedModel("Continued."), resume=agent.session.id)) as screen:
        await screen.wait_for_text("F5")
        await screen.press("f5")
        await screen.wait_for_text("interrupted", "Continued.")
    assert not (project / "ran").exists()
