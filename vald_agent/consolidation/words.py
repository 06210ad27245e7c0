"""Cutting text into words and statements, in any script."""

import re
import unicodedata

from sentencex import segment

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
"""Chinese, Japanese and Thai put no spaces between words, so each character counts as one."""

_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
_LIST_MARK = re.compile(r"^\s*(?:[-*•#]+|\d{1,2}[.)])[ \t]+(?=[^\W\d]|\*)|\*\*")


def words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def encodable(text: str) -> str:
    """JSON can hold half of a surrogate pair, which the libraries' native code refuses."""
    return text.encode(errors="replace").decode()


def is_latin(text: str) -> bool:
    letters = [each for each in text if each.isalpha()]
    return 2 * sum(each.isascii() for each in letters) >= len(letters)


def plain(text: str) -> str:
    """Without the differences that never change a meaning."""
    return " ".join(text.casefold().split()).rstrip(".。!")


def statements(text: str) -> list[str]:
    """Its sentences and list items. A heading goes with what it introduces."""
    found: list[str] = []
    lines = (_LIST_MARK.sub("", line) for line in encodable(text).splitlines())
    for sentence in (" ".join(each.split()) for line in lines for each in segment("en", line)):
        # The segmenter takes the German "am 3. März" for the end of a sentence.
        if found and re.search(r"(?::|(?<![\d.,])\d\d?\.)$", found[-1]):
            found[-1] = f"{found[-1]} {sentence}".strip()
        elif sentence:
            found.append(sentence)
    return found
