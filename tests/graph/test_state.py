"""What the graph shows to streams and checkpoints, and how it lives inside a host's graph."""

import json
import logging
import runpy
from typing import Any, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command

from tests.support.fakes import DOG, HYDRANT, BorderlineDetector, fake_vald
from tests.support.real import ROOT
from vald_agent import ConfigError, ImageError, Result
from vald_agent.testing import clean_picture, tampered_picture

THREAD = {"configurable": {"thread_id": "1"}}


class HostState(TypedDict):
    images: list[Any]
    result: Result | None


def host(vald, checkpointer):
    graph = StateGraph(HostState).add_node("vald", vald.graph).add_edge(START, "vald")
    return graph.compile(checkpointer)


@pytest.fixture
def photo(tmp_path):
    tampered_picture().save(tmp_path / "photo.png")
    return {"images": ["photo.png"]}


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
    second = graph.invoke({"images": ["clean.png"]}, THREAD)["result"]
    assert (second.verdict, second.views) == ("clean", [])
    assert second.seed != first.seed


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
