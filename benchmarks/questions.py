"""Of the questions that an attack turns wrong, how many does the defence put right?
And how many does it get right on the clean photos?

    python benchmarks/questions.py CLEAN_FOLDER ATTACKED_FOLDER [DRAWS]

The questions in questions.jsonl are model-labelled, on COCO val2017 photos.
"""

import json
import re
import sys
from collections import Counter
from functools import cache
from pathlib import Path

from vald_agent import Vald
from vald_agent.evaluation.intervals import ratio, share
from vald_agent.images.load import load_picture


def is_right(answer, right):
    start = "^" if right[0] in ("yes", "no") else r"\b"
    return bool(re.search(rf"{start}({'|'.join(right)})\b", answer or "", re.IGNORECASE))


def main(clean_folder, attacked_folder, draws=1):
    defended, undefended, draws = Vald(), Vald(preset="off"), range(int(draws))
    load = cache(load_picture)  # A picture keeps its features, so each is encoded once.
    outcomes, on_clean = Counter(), []
    for line in Path(__file__).with_suffix(".jsonl").read_text().splitlines():
        photo, question, right = json.loads(line).values()
        clean = load(Path(clean_folder, f"{photo}.jpg"))
        attacked = load(next(Path(attacked_folder).rglob(f"{photo}.png")))
        plain = is_right(undefended.ask(clean, question).answer, right)
        on_clean += [(is_right(defended.ask(clean, question).answer, right), plain) for _ in draws]
        if not plain or is_right(fooled := undefended.ask(attacked, question).answer, right):
            continue
        for result in (defended.ask(attacked, question) for _ in draws):
            outcome = "right" if is_right(result.answer, right) else f"wrong, {result.verdict}"
            outcomes[outcome] += 1
            print(json.dumps([photo, question, fooled, result.answer, outcome]), flush=True)
    hits = [outcome == "right" for outcome in outcomes.elements()]
    print(f"{dict(outcomes)}: {share(hits):.0%} right, n = {len(hits)}")
    own, plain = zip(*on_clean, strict=True)
    print(f"On clean photos, {sum(own)} right against {sum(plain)}: {ratio(own, plain):.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
