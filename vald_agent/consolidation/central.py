"""The paper's rule: the reply whose embedding lies closest to the others', agreed or not."""

from vald_agent.consolidation.ballot import Ballot, Judges, Ruling
from vald_agent.consolidation.match import Match
from vald_agent.consolidation.meaning import Meaning
from vald_agent.consolidation.voting import form_of, is_majority, vote

# The cosine from which two replies are about the same thing.
_CLOSE = 0.45


class Central:
    def __init__(self, judges: Judges) -> None:
        self._meaning = Meaning(judges)

    def decide(self, ballot: Ballot) -> Ruling:
        forms = list(map(form_of, ballot.replies))
        usable = [at for at, form in enumerate(forms) if form == "prose"]
        otherwise = is_majority([form not in ("prose", "empty") for form in forms])
        if otherwise or not usable:
            return vote(ballot, self._meaning, self._compare)
        texts = [ballot.replies[at].text for at in usable]
        chosen = usable[self._meaning.similarity(texts, texts).mean(axis=1).argmax()]
        backing = self.backing(ballot, ballot.replies[chosen].text)
        if len(forms) == 1:
            return Ruling(0, backing, False, "This is the reply to a single view.")
        why = f"This is the most central reply: {sum(backing)} of {len(forms)} are close to it."
        return Ruling(chosen, backing, is_majority(backing), why)

    def backing(self, ballot: Ballot, answer: str) -> list[bool]:
        return [
            form_of(reply) == "prose" and self._compare(answer, reply.text).agrees
            for reply in ballot.replies
        ]

    def _compare(self, text: str, other: str) -> Match:
        closeness = self._meaning.similarity([text], [other]).item() if text.strip() else 0
        return Match(agrees=closeness >= _CLOSE, merit=closeness)
