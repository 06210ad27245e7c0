"""The strategies that a configuration picks, once, so that no node asks which preset it is in."""

from dataclasses import dataclass
from typing import NamedTuple, Self, get_args

from vald_agent.config import Config
from vald_agent.consolidation.ballot import Rule
from vald_agent.consolidation.merge import Acceptance, check_llm, trust_llm
from vald_agent.consolidation.rules import RULES
from vald_agent.consolidation.templates import ConsolidationPrompt, PromptKind, load_prompt
from vald_agent.errors import ConfigError
from vald_agent.graph.given import Copy
from vald_agent.graph.late import LATE_RULES, LateRule
from vald_agent.graph.request import Policy, Request
from vald_agent.parts import Parts
from vald_agent.views.paper import check_view_kinds


@dataclass(frozen=True)
class Plan:
    parts: Parts
    policy: Policy
    passing: Copy
    """What the model sees of a picture that passes."""
    watching: bool
    """Nothing is changed, whatever the checks say."""
    late: LateRule
    rule: Rule
    accept_llm: Acceptance
    prompts: dict[PromptKind, ConsolidationPrompt]

    @classmethod
    def of(cls, parts: Parts, policy: Policy | None) -> Self:
        config = parts.config
        if config.consensus_rule not in RULES:
            raise ConfigError(f"Bad setting: consensus_rule: choose {' or '.join(RULES)}.")
        check_view_kinds(config)
        watching = config.on_flagged == "monitor"
        return cls(
            parts,
            policy or (lambda flagged: config.on_flagged),
            passing="light" if config.restore_passing and not watching else "original",
            watching=watching,
            late=LATE_RULES[config.late_detection],
            rule=RULES[config.consensus_rule](parts),
            accept_llm=check_llm if config.check_consolidator else trust_llm,
            # Read now, so that a bad template fails before the first attack does.
            prompts={kind: load_prompt(kind, config) for kind in get_args(PromptKind)},
        )


class Run(NamedTuple):
    """What a node is handed beside the state. It only reads it."""

    plan: Plan
    request: Request

    @property
    def parts(self) -> Parts:
        return self.plan.parts

    @property
    def config(self) -> Config:
        return self.plan.parts.config
