"""Everything that `vald evaluate` writes."""

from collections.abc import Iterator, Mapping
from itertools import count, groupby
from pathlib import Path
from typing import Any

from vald_agent.evaluation.experiment import CLEAN, Experiment, Table
from vald_agent.evaluation.metrics import FOOLED_BELOW, Cell, Summary, cells, summarise
from vald_agent.evaluation.runner import UNDEFENDED, Measured, Runner, Trial
from vald_agent.images.export import to_data_url
from vald_agent.reports.exports import as_csv, as_json_lines, as_markdown
from vald_agent.reports.html import render, thumbnail
from vald_agent.reports.plots import budget_plot, detector_plot
from vald_agent.text_files import write_whole

FORMAT_VERSION = 1
_GALLERY_PER_ATTACK = 6


def write_reports(
    runner: Runner, measured: Mapping[Trial, Measured], folder: Path
) -> list[Summary]:
    experiment, sections, numbers = runner.experiment, [], count(1)
    for table in map(experiment.filled, experiment.tables):
        found = list(cells(table, list(runner.trials(table)), measured))
        plots = _detector_plots(found) if table.metric == "detection" else []
        plots += _budget_plots(experiment, table, found) if table.plot_budgets else []
        for plot in plots:
            write_whole(folder / f"plot-{next(numbers)}.svg", plot)
        embedded = [to_data_url("image/svg+xml", plot) for plot in plots]
        sections.append((summarise(table, found), embedded))
    summaries = [summary for summary, _ in sections]
    records = [_record(runner, trial, result) for trial, result in measured.items()]
    page = render(
        "experiment",
        title=experiment.title,
        experiment=experiment,
        sections=sections,
        gallery=list(_gallery(runner, measured)),
        fooled_below=FOOLED_BELOW,
    )
    write_whole(folder / "report.html", page)
    write_whole(folder / "tables.md", as_markdown(summaries))
    write_whole(folder / "results.jsonl", as_json_lines(records))
    write_whole(folder / "results.csv", as_csv(records))
    return summaries


def _record(runner: Runner, trial: Trial, measured: Measured) -> dict[str, Any]:
    photo = runner.photos(trial.dataset)[trial.photo].path.name
    names = {"format_version": FORMAT_VERSION, **trial._asdict(), "photo": photo}
    # A cached model's times say nothing about the defence.
    times = {} if trial.timed else {"seconds": None, "stages": None}
    return (
        names
        | {"score": measured.score, "target_score": measured.target_score}
        | measured.outcome.model_dump()
        | times
    )


def _budget_plots(experiment: Experiment, table: Table, found: list[Cell]) -> list[bytes]:
    attacks = {name: experiment.attacks_in(name).values() for name in table.attacks}
    budgets = {name: max(each.budget for each in made) for name, made in attacks.items() if made}
    by_model = groupby(found if budgets else [], lambda cell: cell.model.rpartition("/")[2])
    return [budget_plot(model, list(group), budgets) for model, group in by_model]


def _detector_plots(found: list[Cell]) -> list[bytes]:
    def detector(cell: Cell) -> str:
        return f"{cell.defence} on {cell.model.rpartition('/')[2]}"

    scored = sorted((cell for cell in found if cell.suspicions), key=detector)
    return [detector_plot(title, list(group)) for title, group in groupby(scored, detector)]


def _gallery(runner: Runner, measured: Mapping[Trial, Measured]) -> Iterator[dict[str, Any]]:
    """For each attack, the photos on which the first table's defences did worst and best."""
    table = runner.experiment.filled(runner.experiment.tables[0])
    defences = [name for name in table.defences if not _is_off(runner, name)]
    trials = runner.trials(table)
    attacked = [t for t in trials if t.defence == table.defences[0] and t.attack != CLEAN]

    def card(trial: Trial) -> dict[str, Any]:
        clean = measured[trial._replace(attack=CLEAN, defence=UNDEFENDED)]
        answers = {name: measured[trial._replace(defence=name)] for name in defences}
        lead = min((answer.score - clean.score for answer in answers.values()), default=0)
        if undefended := measured.get(trial._replace(defence=UNDEFENDED)):
            answers = {"undefended": undefended} | answers
        return {"trial": trial, "clean": clean, "answers": answers, "lead": lead}

    for _, group in groupby(attacked, lambda trial: (trial.model, trial.attack)):
        cards, half = sorted(map(card, group), key=lambda c: c["lead"]), _GALLERY_PER_ATTACK // 2
        for shown in cards[:half] + cards[half:][-half:]:
            trial = shown["trial"]
            photo = runner.photos(trial.dataset)[trial.photo]
            yield shown | {"photo": photo, "picture": thumbnail(runner.picture(trial).image)}


def _is_off(runner: Runner, name: str) -> bool:
    return runner.experiment.defences[name].settings.get("preset") == "off"
