import pytest

from vald_agent import Vald
from vald_agent.consolidation.ballot import Ballot
from vald_agent.consolidation.rules import RULES
from vald_agent.models.protocols import Reply


@pytest.fixture(scope="module")
def parts():
    return Vald().parts


@pytest.fixture(scope="module")
def decide(parts):
    """A vote on the real entailment model and embedder."""
    rule = RULES["supported"](parts)

    def run(prompt, *replies, schemas=()):
        replies = [Reply(each) if isinstance(each, str) else each for each in replies]
        return rule.decide(Ballot(prompt, replies, side=1280, schemas=schemas))

    return run
