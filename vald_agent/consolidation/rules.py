"""The rules that `consensus_rule` can name. Each remembers its judges' outputs: build it once."""

from collections.abc import Callable

from vald_agent.consolidation.ballot import Judges, Rule
from vald_agent.consolidation.central import Central
from vald_agent.consolidation.supported import Supported

RULES: dict[str, Callable[[Judges], Rule]] = {
    "supported": Supported,
    "central": Central,
}
