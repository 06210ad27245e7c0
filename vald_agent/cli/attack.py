"""`vald attack`."""

from pathlib import Path
from typing import Annotated

import typer

from vald_agent.cli import options
from vald_agent.cli.output import print_json, say, with_progress
from vald_agent.errors import ConfigError, one_line
from vald_agent.text_files import check_writable, write_whole


def attack(
    context: typer.Context,
    photo: Annotated[Path, typer.Argument(help="The photo to attack.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The PNG file to write.")],
    method: Annotated[
        str, typer.Option(help="mf-ii, mix-attack, m-attack, noise, adaptive or evasive.")
    ] = "mf-ii",
    target: Annotated[Path | None, typer.Option(help="What the model should see instead.")] = None,
    budget: Annotated[int, typer.Option(help="The most that a pixel may change, of 255.")] = 16,
    steps: Annotated[int, typer.Option(help="More steps make a stronger attack.")] = 20,
    encoders: Annotated[
        list[str] | None,
        typer.Option("--encoder", help="A local/ VLM, CLIP, DINOv2 or ViT. By default, --vlm."),
    ] = None,
    layers: Annotated[
        int | None, typer.Option(help="Match features after this many of a VLM encoder's layers.")
    ] = None,
    grey: Annotated[bool, typer.Option("--grey", help="Change brightness only.")] = False,
    area: Annotated[float, typer.Option(help="The share of the photo that may change.")] = 1,
    evades: Annotated[
        bool, typer.Option("--evade/--no-evade", help="Whether adaptive tries to pass the probe.")
    ] = True,
    smooth: Annotated[
        bool, typer.Option("--smooth", help="adaptive avoids grain, which brings on more noise.")
    ] = False,
    words: Annotated[list[str] | None, typer.Option("--word", help="For mix-attack.")] = None,
    vlm: options.Vlm = None,
    preset: Annotated[str | None, typer.Option(help="What adaptive and evasive aim at.")] = None,
    config_file: options.ConfigFile = None,
    calibration: options.CalibrationFile = None,
    seed: options.Seed = None,
    settings: options.Settings = None,
    as_json: options.Json = False,
) -> None:
    """Attack a photo, to test your own model and its defence."""
    config = options.read_config(context)
    import numpy as np
    from pydantic import ValidationError

    from vald_agent.evaluation.attacks.methods import Attacker
    from vald_agent.evaluation.experiment import Attack
    from vald_agent.images.export import encode
    from vald_agent.parts import Parts

    check_writable(output)
    if output.suffix.lower() != ".png":
        raise ConfigError(f"{output} must end in .png: a lossy format would break the budget.")
    if output.exists() and any(p and p.exists() and output.samefile(p) for p in (photo, target)):
        raise ConfigError(f"{output} is one of the photos given. Write to another file.")
    chosen = {
        "method": method,
        "budget": budget,
        "steps": steps,
        "encoders": encoders,
        "layers": layers,
        "grey": grey,
        "area": area,
        "words": words,
        "evades": evades,
        "smooth": smooth,
    }
    try:
        spec = Attack.model_validate({k: v for k, v in chosen.items() if v not in (None, [])})
    except ValidationError as error:
        raise ConfigError(f"Bad attack: {one_line(error)}") from None
    load = Parts(config).load
    image, decoy = load(photo).image, load(target).image if target else None

    attacked = Attacker(spec, config)(
        image, decoy, config.seed or 0, lambda each: with_progress(each, "Attacking")
    )
    write_whole(output, encode(attacked, "PNG"))
    change = int(np.abs(np.asarray(load(output).image, np.int16) - np.asarray(image)).max())
    if as_json:
        print_json({"output": str(output), **spec.model_dump(), "largest_change": change})
    else:
        say(f"Wrote {output}. No pixel changed by more than {change}/255.")
