"""How often does the default rule catch a contradiction, and accept a paraphrase?

    python benchmarks/agreement.py benchmarks/agreement-held-out.jsonl [MORE.jsonl ...]

Each line has a prompt, two replies and whether they agree, and is voted on as two views would be.
A reply is a text or a tool call. The pairs are model-labelled. Never tune on the held-out file.
"""

import json
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

from vald_agent import Vald
from vald_agent.config import DEFAULT_PROMPT
from vald_agent.consolidation.ballot import Ballot
from vald_agent.consolidation.rules import RULES
from vald_agent.evaluation.intervals import share
from vald_agent.models.protocols import Reply


def main(*files):
    rule = RULES["supported"](Vald().parts)

    def agree(prompt, *said):
        replies = [Reply(each) if isinstance(each, str) else Reply("", [each]) for each in said]
        return rule.decide(Ballot(prompt, replies, side=512)).chosen is not None

    agree("", "It loads 2 models on 1 May 2025.", "This call is not timed.")
    right, caption_seconds = defaultdict(list), []
    for file in map(Path, files):
        for pair in map(json.loads, file.read_text(encoding="utf-8").splitlines()):
            started = time.process_time()
            is_right = agree(pair["prompt"], pair["first"], pair["second"]) == pair["agree"]
            if pair["agree"] and pair["prompt"] == DEFAULT_PROMPT:
                caption_seconds.append(time.process_time() - started)
                right["SmolVLM's captions", True].append(is_right)
            for group in ("All", pair.get("source", file.name)):
                right[group, pair["agree"]].append(is_right)
            if not is_right:
                print(json.dumps(pair, ensure_ascii=False), flush=True)
    for (group, agrees), hits in sorted(right.items()):
        what = "paraphrases accepted" if agrees else "contradictions caught"
        print(f"{group}: {sum(hits)} of {len(hits)} {what}, {share(hits):.1%}")
    if caption_seconds:
        print(f"CPU time for two captions: {1000 * statistics.mean(caption_seconds):.0f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
