"""The nodes that end a run without a vote."""

from vald_agent.graph.calls import ask_vlm, copies, spent
from vald_agent.graph.plan import Run
from vald_agent.graph.state import State, Update
from vald_agent.graph.verdicts import Ending, conclude
from vald_agent.hidden import Hidden


def answer(state: State, run: Run) -> Update:
    sent = copies(state, run)
    if not any(sent) and not run.request.memory:  # Only a conversation goes on without.
        return refuse(state, run)
    [reply] = ask_vlm(run, [sent], "answer")
    state = state.model_copy(update={"usage": spent(state, [reply])})
    pairs = zip(run.request.pictures, state.pins, strict=True)
    unvoted = any(given.new and pin.check.action == "repair" for given, pin in pairs)
    why = "This reply comes from one firm copy, without a vote." if unvoted else None
    result = conclude(state, run.parts, Ending(reply=reply, sent=sent, explanation=why))
    return Update(result=result, reply=Hidden(reply))


def refuse(state: State, run: Run) -> Update:
    ending = Ending(explanation="A flagged picture was blocked.")
    return Update(result=conclude(state, run.parts, ending))
