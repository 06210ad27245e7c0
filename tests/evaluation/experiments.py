import json
from pathlib import Path

from vald_agent import Config
from vald_agent.testing import clean_picture

HOSTILE = "=HYPERLINK(1)<script>document.title='hacked'</script><b id=injected>"


def write_experiment(body, photos=2):
    for folder, first in (("photos", 0), ("calibration", 50)):
        Path(folder).mkdir()
        for seed in range(first, first + photos):
            clean_picture(seed).save(f"{folder}/{seed}.png")
    rows = [json.dumps({"image": f"{seed}.png", "caption": HOSTILE}) for seed in range(photos)]
    Path("references.jsonl").write_text("\n".join(rows))
    Path("tiny.toml").write_text(
        f'calibration = "calibration"\nscorer = "{Config().embedder}"\n'
        'datasets.own = { pictures = "photos", references = "references.jsonl" }\n' + body
    )
