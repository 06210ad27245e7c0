"""Whether two answers mean the same, statement by statement."""

from collections.abc import Collection

from vald_agent.consolidation.alignment import Alignment, Place, opens
from vald_agent.consolidation.amounts import are_estimates, are_misread, may_be_guesses, reads_alone
from vald_agent.consolidation.match import Match
from vald_agent.consolidation.meaning import Meaning
from vald_agent.consolidation.statements import LIKELY, Pair, Relation, pooled, relate
from vald_agent.consolidation.words import is_latin, plain, words

# Cosines. Answers that neither entail nor contradict each other must be on the same subject, and
# the closer, the more the entailment model doubts them.
_SAME_SUBJECT, _PER_DOUBT = 0.45, 0.15
_MOST_JUDGED = 12
_ASIDE_SHARE, _LESSER_SHARE = 1 / 4, 1 / 2
_WORDS_READ_WHOLE = 80
_CLASH_AS_WHOLES = 0.9


def compare_prose(text: str, other: str, prompt: str, meaning: Meaning) -> Match:
    if not text.strip() or not other.strip():
        return Match(agrees=False)
    if plain(text) == plain(other):
        return Match(agrees=True, merit=len(words(text)))
    both = Alignment(text, other, prompt, meaning)
    clashes = [place for place in both.places if both.rivals(place)]
    estimates = [place for place in clashes[:_MOST_JUDGED] if are_estimates(both, place)]
    clashes = [place for place in clashes if place not in estimates]
    guesses = [place for place in clashes if may_be_guesses(both, place)]
    if any(are_misread(both, place) for place in clashes if place not in guesses):
        return Match(agrees=False, amounts_differ=True)

    related, relations = _judge(both, [p for p in both.places if p not in clashes], estimates)
    disputes = [*clashes, *_contradicted(both, relations)]
    agrees = (
        related
        and not clashes
        and (_are_lesser(both, disputes, _ASIDE_SHARE) or _fit_as_wholes(both, disputes))
    )
    disputed = sorted({at for at, _ in disputes + estimates})
    weighty = [place for place in disputes if place not in guesses]
    return Match(
        agrees,
        mostly_agrees=related and _are_lesser(both, weighty, _LESSER_SHARE),
        unconfirmed=related and reads_alone(both),
        disputed=tuple(both.mine.statements[at] for at in disputed),
        merit=both.detail(),
    )


def _judge(
    both: Alignment, places: list[Place], estimates: Collection[Place]
) -> tuple[bool, dict[Place, Relation]]:
    """Whether the answers are about the same thing, and how their statements relate."""
    if len(places) > _MOST_JUDGED:
        # What matters most comes first, and then the near copies in which one word can hide.
        places = sorted(places, key=lambda p: (not both.is_central(p), -both.similarity[p]))
        places = places[:_MOST_JUDGED]
    overall = both.meaning.similarity([both.mine.text], [both.theirs.text]).item()
    # To an English embedder, any two texts in another script are close.
    readable = is_latin(both.mine.text + both.theirs.text)
    plainly_related = readable and overall > _SAME_SUBJECT + _PER_DOUBT
    pairs = [_pair(both, place, without_figures=place in estimates) for place in places]
    judged = relate(pairs, both.prompt, both.meaning, fully=not plainly_related)
    relations = dict(zip(places, judged, strict=True))

    opening = [relation for place, relation in relations.items() if opens(place)]
    doubt = max((relation.doubt for relation in opening), default=0)
    close = overall > _SAME_SUBJECT + _PER_DOUBT * doubt and (readable or doubt < LIKELY)
    alike = plain(both.mine.statements[0]) == plain(both.theirs.statements[0])
    related = close or alike or both.share_a_figure or any(each.entailed for each in opening)
    return related, relations


def _pair(both: Alignment, place: Place, *, without_figures: bool) -> Pair:
    mine, theirs = both.texts(place)
    for figure in both.rivals(place) if without_figures else ():
        mine, theirs = (text.replace(figure.written, "X") for text in (mine, theirs))
    is_short = both.mine.is_short or both.theirs.is_short
    similarity, is_all = float(both.similarity[place]), both.similarity.size == 1
    return Pair(mine, theirs, similarity, is_short, is_all, is_later=not opens(place))


def _contradicted(both: Alignment, relations: dict[Place, Relation]) -> list[Place]:
    # A statement that has a true counterpart was paired with another only for want of a better.
    borne_out = [place for place, relation in relations.items() if relation.entailed]
    return [
        (i, j)
        for (i, j), relation in relations.items()
        if relation.contradicted
        and not any(
            (i == k or j == m) and both.similarity[k, m] > both.similarity[i, j]
            for k, m in borne_out
        )
    ]


def _are_lesser(both: Alignment, disputes: Collection[Place], share: float) -> bool:
    count = max(len({place[side] for place in disputes}) for side in (0, 1))
    return count < share * max(both.similarity.shape) and not any(map(both.is_central, disputes))


def _fit_as_wholes(both: Alignment, disputes: Collection[Place]) -> bool:
    """Whether the answers, read whole, are compatible in spite of some later statements."""
    texts = both.mine.text, both.theirs.text
    if any(map(opens, disputes)) or max(len(words(text)) for text in texts) > _WORDS_READ_WHOLE:
        return False
    return pooled(*both.meaning.inference([texts, texts[::-1]])[:, 2]) < _CLASH_AS_WHOLES
