import pytest

from deepctx.commands.registry import run_command
from tests.support.agent import ScriptedModel, make_agent


@pytest.fixture
def model():
    return ScriptedModel()


@pytest.fixture
async def agent(project, model):
    agent = make_agent(project, model)
    yield agent
    await agent.close()


@pytest.fixture
def execute(agent):
    """Run a command line until the agent is idle, and return its text."""

    async def run_line(line):
        result = await run_command(line, agent)
        await agent.wait_until_idle()
        return result.text

    return run_line
