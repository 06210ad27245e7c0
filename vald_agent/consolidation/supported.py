"""The default rule: the reply that the other views support best, if most of them do."""

from functools import partial

from vald_agent.consolidation.ballot import Ballot, Judges, Ruling
from vald_agent.consolidation.meaning import Meaning
from vald_agent.consolidation.prose import compare_prose
from vald_agent.consolidation.voting import form_of, vote


class Supported:
    def __init__(self, judges: Judges) -> None:
        self._meaning = Meaning(judges)

    def decide(self, ballot: Ballot) -> Ruling:
        compare = partial(compare_prose, prompt=ballot.prompt, meaning=self._meaning)
        return vote(ballot, self._meaning, compare)

    def backing(self, ballot: Ballot, answer: str) -> list[bool]:
        """No view wrote this text, so it gets no leave for asides or for amounts of its own."""
        matches = [
            compare_prose(answer, reply.text, ballot.prompt, self._meaning)
            if form_of(reply) == "prose"
            else None
            for reply in ballot.replies
        ]
        if any(match and match.amounts_differ for match in matches):
            return [False] * len(matches)
        return [bool(m and m.agrees and not m.disputed and not m.unconfirmed) for m in matches]
