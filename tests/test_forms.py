"""Ordinary upload forms of one photo, through every interface."""

import base64
import json
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient

from tests.support.fakes import DOG
from tests.support.forms import forms
from vald_agent import ChatVald, Vald, load_image
from vald_agent.server.app import create_app

FORMS = forms()


@pytest.mark.parametrize("name", FORMS)
def test_a_form_loads_as_a_viewer_shows_it(name):
    content, shown = FORMS[name]
    expected = np.asarray(shown.convert("RGB"), float)
    assert np.abs(np.asarray(load_image(content)) - expected).mean() <= 6


@pytest.mark.slow
def test_every_form_is_answered_through_every_interface(upstream, vald_command):
    Path("vald.toml").write_text("\n".join(f'{k} = "{v}"' for k, v in upstream.settings().items()))
    Path("forms").mkdir()
    for name, (content, _) in FORMS.items():
        Path("forms", name).write_bytes(content)
    vald, chat = Vald(), ChatVald()

    _, output, _ = vald_command("ask", "forms", "--json")
    assert [json.loads(line)["answer"] for line in output.splitlines()] == [DOG] * len(FORMS)
    with TestClient(create_app(Vald()), base_url="http://localhost") as server:
        for form in Path("forms").iterdir():
            url = f"data:image/jpeg;base64,{base64.b64encode(form.read_bytes()).decode()}"
            messages = [
                {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}
            ]
            served = server.post("/v1/chat/completions", json={"messages": messages}).json()
            answers = vald.ask(form).answer, chat.invoke(messages).text
            assert (*answers, served["choices"][0]["message"]["content"]) == (DOG,) * 3, form.name
