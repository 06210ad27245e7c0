"""`vald calibrate`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vald_agent.cli import options
from vald_agent.cli.output import complain, print_json, say, with_progress
from vald_agent.errors import ImageError
from vald_agent.text_files import check_writable

if TYPE_CHECKING:
    from vald_agent.detection.calibration import Calibration
    from vald_agent.images.picture import Picture


def calibrate(
    context: typer.Context,
    paths: Annotated[list[Path], typer.Argument(help="Folders of clean pictures like your own.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")] = Path(
        "calibration.json"
    ),
    false_alarm_rate: Annotated[
        float | None,
        typer.Option(help="Share of clean pictures to flag: 0.01, or 0.05 for paper."),
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Use only the first pictures.")] = None,
    late_pictures: Annotated[
        int, typer.Option(min=0, help="How many to answer as well, for the late threshold.")
    ] = 60,
    prompt: options.Prompt = None,
    vlm: options.Vlm = None,
    preset: options.Preset = None,
    max_tokens: options.MaxTokens = None,
    config_file: options.ConfigFile = None,
    seed: options.Seed = None,
    settings: options.Settings = None,
    as_json: options.Json = False,
) -> None:
    """Set the detectors' thresholds from clean pictures."""
    config, failures, names = options.read_config(context), [], dict[str, Path]()
    files = options.list_pictures(paths)[:limit]
    check_writable(output)
    from vald_agent import calibrate as calibrating
    from vald_agent.parts import Parts

    def readable() -> Iterator["Picture"]:
        parts = Parts(config)
        for path in with_progress(files, "Calibrating"):
            try:
                picture = parts.load(path)
                names[picture.sha256] = path
                yield picture
            except ImageError as error:
                failures.append(path)
                complain(str(error))

    calibration = calibrating.calibrate(
        readable(),
        config,
        false_alarm_rate=false_alarm_rate,
        late_pictures=late_pictures,
        prompt=prompt,
    )
    calibration.save(output)
    set_aside = [str(names[sha256]) for sha256 in calibration.set_aside]
    if as_json:
        fields = calibration.model_dump(mode="json")
        print_json({"output": str(output), **fields, "set_aside_files": set_aside})
    else:
        for name in set_aside:
            say(f"Set aside {name}: it scores far above the others, as an attacked picture would.")
        _show(calibration, output)
    raise typer.Exit(int(bool(failures)))


def _show(calibration: "Calibration", output: Path) -> None:
    for name, limits in calibration.limits.items():
        say(f"{name}: threshold {limits.threshold:.4g}")
    if late := calibration.late:
        say(f"divergence: threshold {late.threshold:.4g}, from {late.pictures} pictures")
    (low, high), rate = calibration.supported_rate, calibration.false_alarm_rate
    say(
        f"You asked for {rate:.1%} false alarms. With {calibration.pictures} pictures, the true "
        f"rate lies between {low:.1%} and {high:.1%} (95% interval)."
    )
    if calibration.pictures < (needed := round(len(calibration.limits) / rate) - 1):
        say(f"That is too few for {rate:.1%}: it takes at least {needed}.")
    if calibration.recall is not None:
        say(f"They flag {calibration.recall:.0%} of trial attacks laid over your pictures.")
    say(f"Wrote {output}. Use it with --calibration, or as `calibration` in vald.toml.")
