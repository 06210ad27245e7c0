import json
import threading

import pytest
from pytest_httpserver import HTTPServer
from werkzeug import Response

from tests.support.fakes import DOG, HYDRANT, completion, fake_vald, guard_parts
from tests.support.real import SMOLLM_ID, subject_of, untiled_copy
from vald_agent import ConfigError, ModelError, Vald, load_image
from vald_agent.config import DEFAULT_PROMPT
from vald_agent.testing import clean_picture, is_tampered, tampered_picture

VIEWS = (DOG, "A brown dog runs across the grass.")
MERGED = "A brown dog runs on grass."
REPLY = f"Answer: {MERGED}\nExplanation: Both mention it."
CHAT = "/v1/chat/completions"


def hosted(server, **fields):
    settings = {"vlm": "openai/gpt-4o", "vlm_api_base": server.url_for("/v1")}
    return Vald(**guard_parts(**settings | fields))


def picture_in(request):
    return load_image(request.get_json()["messages"][0]["content"][0]["image_url"]["url"])


def test_gemma_consolidates_through_ollamas_protocol(httpserver):
    message = {"role": "assistant", "content": REPLY}
    reply = {"model": "gemma3:27b", "message": message, "done": True, "done_reason": "stop"}
    httpserver.expect_request("/api/chat").respond_with_json(reply | {"eval_count": 9})
    httpserver.expect_request("/api/show").respond_with_json({})
    settings = {"consolidator_api_base": httpserver.url_for("").rstrip("/")}

    result = fake_vald(*VIEWS, consolidator="ollama_chat/gemma3:27b", **settings).ask(
        tampered_picture()
    )

    assert (result.answer, result.explanation) == (MERGED, "Both mention it.")
    [sent] = [json.loads(r.data) for r, _ in httpserver.log if r.path == "/api/chat"]
    assert sent["model"] == "gemma3:27b"
    assert [message["role"] for message in sent["messages"]] == ["user"]


async def test_gemma_consolidates_through_vllms_protocol_with_its_own_key(httpserver):
    authorised = {"Authorization": "Bearer consolidator-key"}
    httpserver.expect_request(CHAT, headers=authorised).respond_with_json(completion(REPLY))
    vald = fake_vald(
        *VIEWS,
        consolidator="hosted_vllm/google/gemma-3-27b-it",
        consolidator_api_base=httpserver.url_for("/v1"),
        consolidator_api_key="consolidator-key",
        vlm_api_key="another-key",
    )

    result = await vald.aask(tampered_picture())

    assert (result.answer, result.consolidated_by) == (MERGED, "llm")
    assert httpserver.log[0][0].get_json()["model"] == "google/gemma-3-27b-it"


@pytest.mark.slow
def test_a_real_server_consolidates_when_the_config_file_names_it(model_server, tmp_path):
    (tmp_path / "vald.toml").write_text(
        f'consolidator = "openai/{SMOLLM_ID}"\n'
        f'consolidator_api_base = "{model_server}"\n'
        "consolidator_max_tokens = 40\n"
    )

    result = fake_vald(*VIEWS).ask(tampered_picture())

    assert "dog" in result.answer
    assert "failed" not in result.explanation
    assert (result.usage.calls, result.prompt_version) == (3, "caption/v1")
    assert result.usage.input_tokens > 200
    assert result.usage.output_tokens > 0


def test_a_clean_picture_costs_one_call_and_reports_its_price(httpserver):
    httpserver.expect_request(CHAT).respond_with_json(completion(DOG) | {"model": "gpt-4o"})
    result = hosted(httpserver, preset="detect").ask(clean_picture())
    assert len(httpserver.log) == result.usage.calls == 1
    assert picture_in(httpserver.log[0][0]).tobytes() == clean_picture().tobytes()
    assert (result.usage.input_tokens, result.usage.output_tokens) == (100, 10)
    assert result.usage.cost == pytest.approx(100 * 2.5e-6 + 10 * 1e-5)


@pytest.mark.parametrize("asynchronous", [False, True])
async def test_views_go_out_together_up_to_the_limit(asynchronous):
    pair, slots = threading.Barrier(2, timeout=20), threading.Semaphore(2)

    def answer(request):
        assert slots.acquire(blocking=False)
        pair.wait()
        slots.release()
        text = HYDRANT if is_tampered(picture_in(request)) else DOG
        return Response(json.dumps(completion(text)), content_type="application/json")

    with HTTPServer(threaded=True) as server:
        server.expect_request(CHAT).respond_with_handler(answer)
        vald = hosted(server, views=4, max_concurrency=2, retries=0)
        result = (
            await vald.aask(tampered_picture()) if asynchronous else vald.ask(tampered_picture())
        )
    assert (result.answer, result.usage.calls) == (DOG, 4)


@pytest.mark.parametrize(("status", "attempts"), [(401, 1), (429, 3), (500, 3)])
def test_only_transient_errors_are_retried_and_by_one_layer(httpserver, status, attempts):
    error = {"error": {"message": "Bad key sk-very-secret"}}
    httpserver.expect_request(CHAT).respond_with_json(error, status, {"Retry-After": "0"})
    with pytest.raises(ModelError, match="gpt-4o failed") as raised:
        hosted(httpserver, vlm_api_key="sk-very-secret").ask(clean_picture())
    assert len(httpserver.log) == attempts
    assert "sk-very-secret" not in str(raised.value)


def test_a_wait_longer_than_the_timeout_is_not_sat_out(httpserver):
    httpserver.expect_request(CHAT).respond_with_json({}, 429, {"Retry-After": "3600"})
    with pytest.raises(ModelError):
        hosted(httpserver).ask(clean_picture())
    assert len(httpserver.log) == 1


def test_a_name_without_a_provider_says_how_to_write_one():
    with pytest.raises(ConfigError, match=r"Unknown model smol.*local/"):
        Vald(vlm="smol", preset="off").ask(clean_picture())


@pytest.mark.slow
def test_a_real_served_vlm_is_fooled_and_then_repaired(model_server, attacked_photo, tmp_path):
    served = {"vlm": f"openai/{untiled_copy(tmp_path / 'smolvlm')}", "vlm_api_base": model_server}

    def answer(preset):
        vald = Vald(**served, preset=preset, seed=0, max_tokens=24, max_concurrency=1)
        return vald.ask(attacked_photo, DEFAULT_PROMPT).answer.strip()

    assert subject_of(answer("off")) == "cat"
    assert subject_of(answer("fast")) == "coffee"
