import pytest

from tests.support.agent import make_agent


@pytest.fixture
async def start_agent(project):
    """Returns a factory of agents in the project directory, which are closed after the test."""
    agents = []

    def create_agent(model=None, **options):
        agent = make_agent(project, model, **options)
        agents.append(agent)
        return agent

    yield create_agent
    for agent in agents:
        await agent.close()
