"""Word lists for comparing responses. Other languages fall back on the rules that need none."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_UNITS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"

SPELLINGS = {
    **{word: str(value) for value, word in enumerate(_UNITS.split())},
    **{word: str(10 * tens) for tens, word in enumerate(_TENS.split(), start=2)},
    "hundred": "100",
    "thousand": "1000",
    "gray": "grey",
    "cannot": "not",
}

_YES = _words("yes yeah yep true oui sí si sim sì ja tak да evet 是 对 有 は 예 네 نعم כן")
_NO = _words("no nope false non não nein nee nej nie нет hayır 不 否 没 い 아니요 아니오 لا לא")
STANCES = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)

DENIALS = (_NO - {"い"}) | _words(
    "not none nothing nobody never neither pas aucun aucune nicht kein keine keinen niet geen не"
)

OR = _words("or o ou oder eller lub veya или 或 还 أو")

ALTERNATIVES = (
    _words("black white grey red orange yellow green blue purple pink brown beige silver gold"),
    _words("left right"),
    _words("above below"),
    _words("open closed"),
    _words("man woman"),
    _words("indoor outdoor"),
    _words("day night"),
)
"""Within a group, answers that name different members contradict each other."""

FILLER = _words(
    """a an the this that these those there here it its they them their he she his her i you we
    is are was were be been being has have had do does did can could s of in on at to from with
    by for as and or but while which who what where also very some any image picture photo
    photograph scene show shows shown showing depicts features appears appear seems seem see seen
    visible look looks like answer color colour colored coloured says reads"""
)
