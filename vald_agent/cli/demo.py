"""`vald demo`."""

from pathlib import Path
from typing import Annotated

import typer
from PIL import Image

from vald_agent.cli import options
from vald_agent.cli.output import plain, print_json, say, scores_of, verdict_of, with_progress
from vald_agent.errors import ConfigError
from vald_agent.text_files import check_writable, write_whole

_SAME_SUBJECT = 0.35  # The cosine under which two captions are of different things.


def demo(
    context: typer.Context,
    photo: Annotated[Path | None, typer.Argument(help="By default, a sample photo.")] = None,
    target: Annotated[
        Path | None, typer.Option(help="What the model should see instead. By default, a cat.")
    ] = None,
    steps: Annotated[int, typer.Option(min=1, help="Steps in each round of the attack.")] = 20,
    output: Annotated[Path | None, typer.Option(help="Save the attacked photo, as PNG.")] = None,
    prompt: options.Prompt = None,
    vlm: options.Vlm = None,
    consolidator: options.Consolidator = None,
    preset: options.Preset = None,
    max_tokens: options.MaxTokens = None,
    config_file: options.ConfigFile = None,
    calibration: options.CalibrationFile = None,
    settings: options.Settings = None,
    as_json: options.Json = False,
) -> None:
    """Attack a photo for real, then watch the model be fooled and corrected."""
    config = options.read_config(context)
    config = config.replace(max_tokens=config.max_tokens or 48)
    if output:
        check_writable(output)
        if output.exists() and any(
            p and p.exists() and output.samefile(p) for p in (photo, target)
        ):
            raise ConfigError(f"{output} is one of the photos given. Write to another file.")
    from vald_agent.evaluation.attacks.budget import Search
    from vald_agent.evaluation.attacks.encoders import VlmEncoder
    from vald_agent.evaluation.attacks.mf_ii import mf_ii
    from vald_agent.evaluation.persistence import attack_until
    from vald_agent.evaluation.samples import sample
    from vald_agent.images.export import encode
    from vald_agent.models.catalog import load_local_vlm
    from vald_agent.vald import Vald

    def tell(label: str, text: str | None, style: str) -> None:
        if not as_json:
            say(
                plain(f"{label:<27}", "bold"),
                plain(" ".join((text or "(no answer)").split()), style),
            )

    defended, undefended = Vald(config), Vald(config, preset="off")
    original = defended.parts.load(photo or sample("coffee")).image
    original.thumbnail((config.view_size, config.view_size))  # The attack is quicker so.
    decoy = defended.parts.load(target or sample("cat")).image
    encoder = VlmEncoder(load_local_vlm(config))

    clean = undefended.ask(original, prompt)
    tell("Clean photo", clean.answer, "green")
    search = Search(steps=steps, progress=lambda each: with_progress(each, "Attacking"))
    tell("Attacking", f"No pixel changes by more than {search.budget}/255", "dim")

    def fools(image: Image.Image) -> bool:
        answers = [clean.answer or "", undefended.ask(image, prompt).answer or ""]
        before, after = defended.parts.embedder.embed(answers)
        return bool(before @ after < _SAME_SUBJECT)

    attacked = attack_until(
        fools, lambda each: mf_ii(original, target=decoy, encoders=[encoder], search=each), search
    )
    if output:
        write_whole(output, encode(attacked, "PNG"))
    fooled = undefended.ask(attacked, prompt)
    tell("Attacked photo, undefended", fooled.answer, "red")
    repaired = defended.ask(attacked, prompt)
    tell("Attacked photo, defended", repaired.answer, "green")

    if as_json:
        results = {"clean": clean, "fooled": fooled, "repaired": repaired}
        print_json({name: result.model_dump(mode="json") for name, result in results.items()})
    else:
        say(plain(f"{'Verdict':<27}", "bold"), verdict_of(repaired), scores_of(repaired))
