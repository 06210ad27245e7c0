"""The share of the clean score that attacked photos keep, through the gateway to a real server.

    python benchmarks/gateway_accuracy.py ATTACKED_FOLDER CLEAN_FOLDER CAPTIONS [DRAWS]

The server is `transformers serve` with SmolVLM-256M, set not to tile, which is what the
attacks were made for. Each draw sends every attacked photo again as a new file. Each photo's
line has its score when clean, when attacked, and when attacked but through the gateway.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import httpx2
import numpy as np
from serving import CHAT, question, running, vald_server
from transformers import AutoModelForImageTextToText, AutoProcessor

from vald_agent.config import DEFAULT_PROMPT
from vald_agent.evaluation.datasets import load_dataset
from vald_agent.evaluation.experiment import Dataset, Experiment
from vald_agent.evaluation.intervals import ratio
from vald_agent.hardware import choose_hardware
from vald_agent.models.catalog import load_embedder

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


def main(attacked, clean, captions, draws=3):
    dataset = Dataset(kind="coco", pictures=clean, references=captions)
    photos = {photo.path.stem: photo for photo in load_dataset(dataset)}
    scorer, verdicts = load_embedder(Experiment.model_fields["scorer"].default), Counter()
    dtype = str(choose_hardware("cpu", "auto").dtype).removeprefix("torch.")
    serve = ["-m", "transformers.cli.transformers", "serve", "--device", "cpu", "--dtype", dtype]
    with (
        tempfile.TemporaryDirectory() as folder,
        running(*serve, "--host", "127.0.0.1") as (direct, _),
        vald_server("--upstream", direct, "--set", "max_concurrency=1") as (gateway, _),
    ):
        untiled = {"do_image_splitting": False, "size": {"longest_edge": 512}}
        AutoProcessor.from_pretrained(MODEL, **untiled).save_pretrained(folder)
        AutoModelForImageTextToText.from_pretrained(MODEL).save_pretrained(folder)

        def score(url, file, draw=0):
            body = question(file.read_bytes() + bytes(draw), DEFAULT_PROMPT)
            body |= {"model": folder, "max_tokens": 32, "temperature": 0}
            reply = httpx2.post(url + CHAT, json=body, timeout=600).raise_for_status().json()
            [choice] = reply["choices"]
            if url == gateway:
                verdicts[reply["vald"]["verdict"]] += 1
            if choice["finish_reason"] == "content_filter":
                return 0
            vectors = scorer.embed([choice["message"]["content"], *photos[file.stem].references])
            return float(np.mean(vectors[1:] @ vectors[0]))

        files = sorted(Path(attacked).iterdir())
        right, fooled, kept = [], [], []
        for file in files:
            right.append(score(direct, photos[file.stem].path))
            fooled.append(score(direct, file))
            kept.append(np.mean([score(gateway, file, draw) for draw in range(int(draws))]))
            print(f"{file.name}: {right[-1]:.3f} {fooled[-1]:.3f} {kept[-1]:.3f}", flush=True)
    print(f"{len(files)} photos, {draws} draws each; {dict(verdicts)}")
    print(f"Direct: {ratio(fooled, right):.0%}. Through the gateway: {ratio(kept, right):.1%}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
