"""Ordinary upload forms of one photo, through every interface."""

import base64
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from tests.support.fakes import DOG
from vald_agent import ChatVald, ImageError, Vald, load_image
from vald_agent.server.app import create_app

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def written(data, tmp_path_factory):
    folder, photo = tmp_path_factory.mktemp("forms"), min((data / "coco/evaluation").iterdir())
    subprocess.run(
        [sys.executable, data.parent / "tools/image_forms.py", photo, folder], check=True
    )
    return folder


def test_every_form_loads_as_a_viewer_shows_it(written):
    for form in (written / "forms").iterdir():
        expected = np.asarray(Image.open(written / "expected" / f"{form.stem}.png"), float)
        assert np.abs(np.asarray(load_image(form)) - expected).mean() <= 6, form.name


def test_every_refusal_names_its_file(written):
    for file in (written / "refuse").iterdir():
        with pytest.raises(ImageError, match=file.name):
            load_image(file)


def test_every_form_is_answered_through_every_interface(written, upstream, vald_command):
    Path("vald.toml").write_text("\n".join(f'{k} = "{v}"' for k, v in upstream.settings().items()))
    vald, chat, forms = Vald(), ChatVald(), sorted((written / "forms").iterdir())

    _, output, _ = vald_command("ask", written / "forms", "--json")
    assert [json.loads(line)["answer"] for line in output.splitlines()] == [DOG] * len(forms)
    with TestClient(create_app(Vald()), base_url="http://localhost") as server:
        for form in forms:
            url = f"data:image/jpeg;base64,{base64.b64encode(form.read_bytes()).decode()}"
            messages = [
                {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}
            ]
            served = server.post("/v1/chat/completions", json={"messages": messages}).json()
            answers = vald.ask(form).answer, chat.invoke(messages).text
            assert (*answers, served["choices"][0]["message"]["content"]) == (DOG,) * 3, form.name
