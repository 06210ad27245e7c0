"""`vald bench`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vald_agent.cli import options
from vald_agent.cli.output import complain, print_json, print_table, say, with_progress
from vald_agent.errors import ImageError

if TYPE_CHECKING:
    from vald_agent.evaluation.bench import PresetTime
    from vald_agent.vald import Vald


def bench(
    context: typer.Context,
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Clean pictures. By default, three samples.")
    ] = None,
    attacked: Annotated[list[Path] | None, typer.Option(help="Attacked pictures.")] = None,
    presets: Annotated[
        list[str] | None, typer.Option("--preset", help="Repeatable. By default, fast.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most pictures of each kind.")] = 30,
    prompt: options.Prompt = None,
    vlm: options.Vlm = None,
    consolidator: options.Consolidator = None,
    max_tokens: options.MaxTokens = None,
    config_file: options.ConfigFile = None,
    calibration: options.CalibrationFile = None,
    settings: options.Settings = None,
    as_json: options.Json = False,
) -> None:
    """Time presets beside the undefended model, stage by stage."""
    config = options.read_config(context)
    from vald_agent.evaluation import bench as timing
    from vald_agent.evaluation.samples import SAMPLES, sample
    from vald_agent.models.catalog import hardware
    from vald_agent.vald import Vald

    names = dict.fromkeys([timing.BASELINE, *(presets or [config.preset])])
    valds = {name: Vald(config, preset=name) for name in names}
    given = {"clean": paths, "attacked": attacked}
    files = {kind: options.list_pictures(found)[:limit] for kind, found in given.items() if found}
    groups: dict[str, list[Any]] = {
        kind: _readable(found, valds[timing.BASELINE]) for kind, found in files.items()
    } or {"clean": [sample(name) for name in SAMPLES]}
    for vald in valds.values():
        vald.warm()
    timing.time_presets(valds, [sample("cat")], prompt)  # The first answer is slower.

    rows, mixed = [], {}
    for kind, sources in groups.items():
        rounds = timing.time_presets(valds, with_progress(sources, f"Timing {kind}"), prompt)
        for name in names if rounds else ():
            rows.append(timing.summarise(kind, rounds, name))
            passed = [each for each in rounds if not timing.was_flagged(each[name].result)]
            if kind == "clean" and 0 < len(passed) < len(rounds):
                rows.append(timing.summarise("clean, passed", passed, name))
    for name in names.keys() - {timing.BASELINE}:
        if len(both := [r for r in rows if r.preset == name and r.pictures in given]) == 2:
            mixed[name] = timing.mixed_ratio(clean=both[0], attacked=both[1])
    summary = {
        "vlm": config.vlm,
        "hardware": str(hardware(config)),
        "peak_memory_bytes": timing.peak_memory_bytes(),
        "ratio_on_95_percent_clean": mixed,
    }
    if as_json:
        print_json(summary | {"rows": [row.model_dump() for row in rows]})
    else:
        _show(rows, summary)
    raise typer.Exit(int(any(len(groups[kind]) < len(found) for kind, found in files.items())))


def _readable(files: list[Path], vald: "Vald") -> list[Path]:
    readable = []
    for path in files:
        try:
            vald.parts.load(path)
        except ImageError as error:
            complain(str(error))
        else:
            readable.append(path)
    return readable


def _show(rows: list["PresetTime"], summary: dict[str, Any]) -> None:
    say(f"{summary['vlm']} on {summary['hardware']}")
    print_table(
        ["pictures", "preset", "flagged", "seconds", "× off (95% interval)", "seconds by stage"],
        (
            [
                *(row.pictures, row.preset, f"{row.flagged}/{row.n}"),
                *(f"{row.seconds:.2f}", f"{row.ratio:.3f}"),
                ", ".join(f"{stage} {seconds:.3f}" for stage, seconds in row.stages.items()),
            ]
            for row in rows
        ),
    )
    for name, value in summary["ratio_on_95_percent_clean"].items():
        say(f"{name} on 95% clean traffic: {value:.3f}× off")
    if peak := summary["peak_memory_bytes"]:
        say(f"Peak memory: {peak / 1e9:.2f} GB")
