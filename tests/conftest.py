import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.real import SHARED, SMOLVLM, subject_of

settings.register_profile(
    "quick", max_examples=60, derandomize=True, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("quick")

for name in [name for name in os.environ if name.startswith(("VALD_", "LANGSMITH_"))]:
    del os.environ[name]


def pytest_addoption(parser):
    parser.addoption("--dtype", help="The precision in which real models answer.")


def pytest_configure(config):
    if dtype := config.getoption("--dtype"):
        os.environ["VALD_DTYPE"] = dtype


@pytest.fixture(autouse=True)
def _away_from_any_config_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def data():
    if not SHARED.is_dir():
        pytest.skip("the measurement photos are not beside this checkout")
    return SHARED


@pytest.fixture(scope="session")
def smolvlm():
    """Holds the weights in memory for every test that names this model."""
    from vald_agent import Vald

    vald = Vald(vlm=SMOLVLM, max_tokens=32)
    vald.warm()
    return vald


@pytest.fixture(scope="session")
def attacked_photo(smolvlm):
    """A real attack, which makes SmolVLM see a cat in a photo of coffee."""
    from vald_agent import Vald
    from vald_agent.evaluation.attacks.budget import Search
    from vald_agent.evaluation.attacks.encoders import VlmEncoder
    from vald_agent.evaluation.attacks.mix_attack import mix_attack
    from vald_agent.evaluation.persistence import attack_until
    from vald_agent.evaluation.samples import sample

    coffee, undefended = sample("coffee").resize((512, 512)), Vald(smolvlm.config, preset="off")
    # Gradients take the hardware's quickest precision, whichever the answers have.
    encoder = VlmEncoder(Vald(smolvlm.config, dtype="auto").parts.vlm)

    def fooled(image):
        return subject_of(undefended.ask(image).answer) == "cat"

    def attack(search):
        return mix_attack(coffee, words=["cat"], encoders=[encoder], search=search)

    return attack_until(fooled, attack, Search(steps=14))


@pytest.fixture(scope="session")
def model_server():
    from tests.support.real import transformers_server

    with transformers_server() as url:
        yield url


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives the name of a tiny model of the family asked for."""
    from functools import cache

    from tests.support.tiny import save_tiny

    return cache(lambda family: save_tiny(family, tmp_path_factory.mktemp(family)))


@pytest.fixture
def upstream():
    from tests.support.upstream import Upstream

    with Upstream() as server:
        yield server


@pytest.fixture
def vald_command(monkeypatch, capsys):
    """Runs `vald` in this process, and gives its exit status, output and errors."""
    from vald_agent.cli.main import main

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["vald", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exited:
            main()
        return exited.value.code or 0, *capsys.readouterr()

    return run
