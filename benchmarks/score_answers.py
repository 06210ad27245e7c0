"""Scores the output of `vald ask --output` against COCO's captions.

    python benchmarks/score_answers.py CAPTIONS_JSON CLEAN_ROWS OTHER_ROWS...

CLEAN_ROWS holds the undefended answers on the clean photos.
"""

import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

from vald_agent.evaluation.intervals import mean, ratio
from vald_agent.models.catalog import load_embedder


def main(captions, *files):
    scorer, references = load_embedder("sentence-transformers/all-mpnet-base-v2"), defaultdict(list)
    for annotation in json.loads(Path(captions).read_text())["annotations"]:
        references[annotation["image_id"]].append(annotation["caption"])

    def read(file):
        rows = map(json.loads, Path(file).read_text().splitlines())
        return {int(Path(row["image"]).stem): row for row in rows}

    def score(photo, row):
        vectors = scorer.embed([row["answer"] or "", *references[photo]])
        return float((vectors[1:] @ vectors[0]).mean()) if row["answer"] else 0

    clean = read(files[0])
    for file in files[1:]:
        rows = read(file)
        scores = [score(photo, row) for photo, row in rows.items()]
        kept = ratio(scores, [score(photo, clean[photo]) for photo in rows])
        same = sum(row["answer"] == clean[photo]["answer"] for photo, row in rows.items())
        verdicts = Counter((row["verdict"], row["consolidated_by"]) for row in rows.values())
        print(f"{file}: n = {len(rows)}, similarity {mean(scores):.3f}, kept {kept:.0%}")
        print(f"  {same} equal the clean answer; {dict(verdicts)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
