"""An explanation in the terminal: the answer first, and on request the tables behind it."""

from maslov.explanations.trace import Trace
from maslov.views.terminal import Screen, store_with_rules
from maslov.views.trace.answer import show_answer
from maslov.views.trace.lens import show_lens
from maslov.views.trace.sides import show_lead_tables, show_target_tables
from maslov.views.trace.tables import show_tables


def show_trace(screen: Screen, trace: Trace, everything: bool = False) -> None:
    show_answer(screen, trace)
    show_lens(screen, trace)

    store = f"Store: {store_with_rules(trace.store, trace.rules)}" if trace.store else "No store, so no routes"
    engine = "" if trace.engine == "native" else f" run by {trace.engine},"
    edited = " edited by a tap," if trace.tapped else ""
    about = f"Model: {trace.model},{engine}{edited} {trace.convention} convention. {store}."
    screen.gap()
    if everything:
        screen.note(about)
        show_tables(screen, trace)
        show_target_tables(screen, trace)
        show_lead_tables(screen, trace)
    else:
        screen.note(f"{about} --all shows the rest.")
