"""Does a repair ever turn a total that the model read correctly into another number?

    python benchmarks/totals.py OTHER_KINDS_FOLDER

Every receipt and screenshot from other_kinds.py is answered from views, as if it were flagged.
"""

import sys
from collections import Counter
from pathlib import Path

from vald_agent import Vald
from vald_agent.consolidation.figures import figures_in
from vald_agent.evaluation.intervals import share

QUESTION = "What is the total?"


def figures(text):
    return {str(figure.readings[0]) for figure in figures_in(text or "")}


def main(folder):
    undefended, flagging, outcomes = Vald(preset="off"), Vald(always_use_views=True), Counter()
    for path in sorted([*Path(folder).glob("receipt/*"), *Path(folder).glob("screenshot/*")]):
        total = {path.stem.partition("-")[2]}
        if figures(undefended.ask(path, QUESTION).answer) != total:
            outcomes["misread undefended"] += 1
            continue
        answer = flagging.ask(path, QUESTION, seed=0).answer
        outcomes["suspect" if not answer else "same" if figures(answer) == total else "other"] += 1
        print(path.parent.name, total, repr(answer), flush=True)
    wrong = [each == "other" for each in outcomes.elements() if each != "misread undefended"]
    print(f"{dict(outcomes)}: neither the total nor suspect in {share(wrong):.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
