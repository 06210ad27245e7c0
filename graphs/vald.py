"""The graph that `langgraph.json` serves. `VALD_*` variables and `vald.toml` configure it."""

from vald_agent import build_graph

graph = build_graph(public=True)
