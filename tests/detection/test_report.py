"""The report of a scan."""

import json
import re
from pathlib import Path

from vald_agent import Vald
from vald_agent.detection.recall import with_attacks
from vald_agent.evaluation.samples import sample
from vald_agent.reports.run_report import MOST_SHOWN, run_report
from vald_agent.testing import clean_picture


def test_a_flagged_picture_comes_first_with_its_region_and_its_copy(vald_command):
    sample("cat").save("a.png")
    next(with_attacks([sample("coffee")])).save("<b>.png")
    assert vald_command("scan", "a.png", "<b>.png", "--report", "scan.html")[0] == 0
    page = Path("scan.html").read_text()
    assert re.findall("<h2>(.*?) ", page) == ["&lt;b&gt;.png", "a.png"]
    counts = [page.count(words) for words in ("regions in red", "Plainest from", "Restored copy")]
    assert counts == [1, 1, 2]
    assert "rather than grain" in page


def test_ten_thousand_rows_make_a_page_that_shows_the_worst_and_lists_all():
    vald = Vald(seed=0)
    picture = vald.parts.load(clean_picture().resize((32, 32)))
    clean = json.loads(vald.scan(picture).model_dump_json())
    rows = [clean | {"image": f"{number}.png"} for number in range(9998)]
    rows += [clean | {"image": "bad.png", "verdict": "suspect"}, {"image": "x", "error": "Empty."}]
    page = run_report(rows, lambda line: picture, vald.parts, None)
    assert re.findall("<h2>(.*?) ", page)[0] == "bad.png"
    assert (page.count("<section>"), page.count("<tr><td>")) == (MOST_SHOWN, 10_000)
    assert ("Empty." in page, len(page) < 3e6) == (True, True)
