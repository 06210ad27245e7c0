"""What the graph shows to streams and checkpoints, and how it lives inside a host's graph."""

import json
import logging
import runpy
from pathlib import Path
from typing import Any, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command

from tests.graph.shown import hashes_shown
from tests.support.fakes import (
    DOG,
    HYDRANT,
    BorderlineDetector,
    data_url,
    fake_vald,
    graph_of,
    scripted_llm,
)
from tests.support.real import ROOT
from vald_agent import ConfigError, ImageError, Result, build_graph
from vald_agent.config import DEFAULT_PROMPT
from vald_agent.testing import clean_picture, fake_parts, tampered_picture

THREAD = {"configurable": {"thread_id": "1"}}


class HostState(TypedDict):
    images: list[Any]
    result: Result | None


def host(vald, checkpointer):
    graph = StateGraph(HostState).add_node("vald", graph_of(vald)).add_edge(START, "vald")
    return graph.compile(checkpointer)


@pytest.fixture
def photo(tmp_path):
    tampered_picture().save(tmp_path / "photo.png")
    return {"images": [Path("photo.png")]}


async def test_a_raw_answer_that_was_not_cleared_shows_nowhere(photo):
    vald, saver = fake_vald(late_threshold=0.1, detector=BorderlineDetector()), InMemorySaver()
    graph, modes = host(vald, saver), ["values", "updates", "messages", "custom", "debug"]

    seen = [part async for part in graph.astream(photo, THREAD, stream_mode=modes, subgraphs=True)]
    seen += [event async for event in graph.astream_events(photo, THREAD)]

    assert len(vald.parts.vlm.conversations) == 6
    everything = repr([seen, dict(saver.blobs), dict(saver.writes)])
    assert DOG in everything
    assert "hydrant" not in everything
    assert "PNG" not in everything


def test_evidence_hands_the_raw_answer_to_a_caller_who_asks(photo):
    vald = fake_vald(late_threshold=0.1, detector=BorderlineDetector(), evidence=True)
    assert vald.ask("photo.png").raw_answer == HYDRANT


@pytest.mark.parametrize(
    ("choice", "answer"), [("allow", HYDRANT), ("repair", DOG), ("drop", None)]
)
def test_a_review_resumes_after_a_restart(photo, choice, answer):
    with SqliteSaver.from_conn_string("threads.db") as saver:
        paused = host(fake_vald(on_flagged="review"), saver).invoke(photo, THREAD)
    assert paused["__interrupt__"][0].value["picture"] == "photo.png"

    restarted = fake_vald(on_flagged="review")
    with SqliteSaver.from_conn_string("threads.db") as saver:
        result = host(restarted, saver).invoke(Command(resume=choice), THREAD)["result"]
    assert result.answer == answer
    assert restarted.parts.detector.checked == []


def test_an_approval_does_not_carry_over_to_a_swapped_file(photo):
    saver = InMemorySaver()
    host(fake_vald(on_flagged="review"), saver).invoke(photo, THREAD)
    tampered_picture(seed=1).save("photo.png")
    with pytest.raises(ImageError, match="changed"):
        host(fake_vald(on_flagged="review"), saver).invoke(Command(resume="allow"), THREAD)


def test_a_mistyped_decision_is_asked_for_again(photo):
    graph = host(fake_vald(on_flagged="review"), InMemorySaver())
    graph.invoke(photo, THREAD)
    assert "error" in graph.invoke(Command(resume="alow"), THREAD)["__interrupt__"][0].value
    assert graph.invoke(Command(resume="repair"), THREAD)["result"].answer == DOG


def test_review_outside_a_graph_says_what_it_needs():
    with pytest.raises(ConfigError, match="checkpointer"):
        fake_vald(on_flagged="review").ask(tampered_picture())


def test_a_threads_second_run_keeps_nothing_of_its_first(photo):
    clean_picture().save("clean.png")
    graph = host(fake_vald(), InMemorySaver())
    first = graph.invoke(photo, THREAD)["result"]
    second = graph.invoke({"images": [Path("clean.png")]}, THREAD)["result"]
    assert (second.verdict, second.views) == ("clean", [])
    assert second.seed != first.seed


def test_a_threads_second_run_has_fresh_draws_and_the_default_prompt(photo):
    parts = fake_parts()
    graph = build_graph(**parts, checkpointer=InMemorySaver())
    first = graph.invoke(photo | {"seed": 7, "prompt": "Which animal?"}, THREAD)["result"]
    second = graph.invoke(photo, THREAD)["result"]
    asked = [turn[0]["content"][-1]["text"] for turn in parts["vlm"].conversations]
    assert first.seed == 7 != second.seed
    assert asked == ["Which animal?"] * 2 + [DEFAULT_PROMPT] * 2


@pytest.mark.parametrize("node", ["triage", "answer_views", "late_detection", "consolidation"])
@pytest.mark.parametrize(
    "settings", [{}, {"preset": "paper"}, {"preset": "paper", "evidence": False}]
)
def test_a_run_resumed_at_any_node_gives_the_same_result(photo, node, settings, caplog):
    llm = scripted_llm("Answer: A brown dog runs on the grass by a hydrant.")
    unbroken, before, after = (fake_vald(consolidator=llm, **settings) for _ in range(3))
    given = photo | {"seed": 3, "prompt": "Describe it."}
    whole = graph_of(unbroken).invoke(given)["result"]
    with SqliteSaver.from_conn_string("threads.db") as saver:
        graph = graph_of(before, saver)
        graph.invoke(given, THREAD, interrupt_before=[node])
        assert graph.get_state(THREAD).next == (node,)
    with SqliteSaver.from_conn_string("threads.db") as saver:
        resumed = graph_of(after, saver).invoke(None, THREAD)["result"]
    assert hashes_shown(before) | hashes_shown(after) == hashes_shown(unbroken)
    assert resumed.replace(timings={}) == whole.replace(timings={})
    assert (whole.answer, caplog.text) == (DOG, "")


def test_a_string_in_a_graphs_input_is_never_opened(photo):
    with pytest.raises(ImageError, match="paths are not opened"):
        build_graph(**fake_parts()).invoke({"images": ["photo.png"]})


async def test_a_public_graph_takes_no_seed_and_shows_no_score_or_view():
    parts, saver = fake_parts(), InMemorySaver()
    graph = build_graph(**parts, public=True, checkpointer=saver)
    given = {"images": [data_url(tampered_picture())], "seed": 7}
    modes = ["values", "updates", "custom", "debug"]

    seen = [part async for part in graph.astream(given, THREAD, stream_mode=modes, subgraphs=True)]
    seen += [event async for event in graph.astream_events(given, THREAD)]
    result = graph.invoke(given, THREAD)["result"]

    assert (result.answer, result.verdict, result.seed) == ("A dog.", "repaired", None)
    assert not any(word in repr([seen, dict(saver.blobs)]) for word in ("threshold", "restoration"))
    assert len({turn[0]["content"][0].sha256 for turn in parts["vlm"].conversations}) == 6


def test_the_deployed_graph_opens_no_path(photo):
    file, name = json.loads((ROOT / "langgraph.json").read_text())["graphs"]["vald"].split(":")
    with pytest.raises(ImageError, match="paths are not opened"):
        runpy.run_path(ROOT / file)[name].invoke(photo)


def test_each_check_logs_one_record_without_content(caplog):
    with caplog.at_level(logging.INFO, "vald_agent.checks"):
        result = fake_vald().ask(tampered_picture(), "What is the secret?")
    [record] = caplog.records
    assert json.loads(record.getMessage()) == record.vald
    assert record.vald == {
        "sha256": result.pictures[0].sha256,
        "flagged": True,
        "scores": {"fake": 1.0},
        "thresholds": {"fake": 0.5},
        "calibration": "fake",
        "action": "repair",
    }
