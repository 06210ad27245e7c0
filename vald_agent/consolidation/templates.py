"""Versioned prompts for the consolidator."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Literal

from jinja2 import StrictUndefined, Template, TemplateError, meta
from jinja2.sandbox import SandboxedEnvironment

from vald_agent.config import Config
from vald_agent.errors import ConfigError, one_line
from vald_agent.text_files import read_text

PromptKind = Literal["caption", "question"]

_ASKS_FOR_DESCRIPTION = re.compile(
    r"\b(describe|description|caption|summari[sz]e|tell me about|what do you see"
    r"|what( is|'s) (in|on|shown in|happening in) (this|the) (image|picture|photo)\W*$)",
    re.IGNORECASE,
)
_ASKS_FOR_FACT = re.compile(r"\b(how (many|much)|count|read|transcribe|total)\b", re.IGNORECASE)
_SUFFIX = ".jinja"
_VARIABLES = {"question", "responses", "original"}
_jinja = SandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True)


@dataclass(frozen=True)
class ConsolidationPrompt:
    version: str
    template: Template

    def render(self, question: str, responses: Sequence[str], original: str | None) -> str:
        """Each text arrives as a JSON string, so it stays delimited in any template."""
        try:
            return self.template.render(
                question=_quote(question),
                responses=[_quote(response) for response in responses],
                original=None if original is None else _quote(original),
            )
        except TemplateError as error:
            raise ConfigError(f"The template {self.version} failed: {one_line(error)}") from None


def prompt_kind(prompt: str) -> PromptKind:
    """Which template suits a prompt. It is a guess, from English, so no vote depends on it."""
    describes = _ASKS_FOR_DESCRIPTION.search(prompt) and not _ASKS_FOR_FACT.search(prompt)
    return "caption" if describes or not prompt.strip() else "question"


def load_prompt(kind: PromptKind, config: Config) -> ConsolidationPrompt:
    if config.prompt_file:
        return _from_file(config.prompt_file)
    return shipped_prompt(kind, config.prompt_version)


def shipped_prompt(kind: str, version: str | None = None) -> ConsolidationPrompt:
    folder = files("vald_agent.prompts") / kind
    names = (entry.name for entry in folder.iterdir() if entry.name.endswith(_SUFFIX))
    versions = sorted((name.removesuffix(_SUFFIX) for name in names), key=lambda v: int(v[1:]))
    version = version or versions[-1]
    if version not in versions:
        raise ConfigError(f"There is no prompt version {version}. Choose {', '.join(versions)}.")
    source = (folder / (version + _SUFFIX)).read_text(encoding="utf-8")
    return ConsolidationPrompt(f"{kind}/{version}", _jinja.from_string(source))


def _from_file(path: Path) -> ConsolidationPrompt:
    try:
        source = read_text(path)
        used = meta.find_undeclared_variables(_jinja.parse(source))
    except TemplateError as error:
        raise ConfigError(f"Cannot use {path} as a template: {one_line(error)}") from None
    if "responses" not in used or not used <= _VARIABLES:
        raise ConfigError(
            f"{path} must use `responses`, and may use `question` and `original`. "
            f"It uses: {', '.join(sorted(used)) or 'nothing'}."
        )
    digest = hashlib.sha256(source.encode()).hexdigest()[:12]
    return ConsolidationPrompt(f"{path.name}@{digest}", _jinja.from_string(source))


def _quote(text: str) -> str:
    return json.dumps(" ".join(text.split()), ensure_ascii=False)
