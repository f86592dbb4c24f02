"""An explanation in the terminal: the answer first, and on request the tables behind it."""

from maslov.explanations.trace import Trace
from maslov.views.terminal import Screen, model_with_engine, store_with_rules
from maslov.views.trace.answer import show_answer, show_late_routes
from maslov.views.trace.lens import show_lens
from maslov.views.trace.sides import show_lead_tables, show_target_tables
from maslov.views.trace.tables import show_route_tables, show_source_tables


def show_trace(screen: Screen, trace: Trace, everything: bool = False) -> None:
    show_answer(screen, trace)
    show_lens(screen, trace)
    _say_what_was_used(screen, trace, everything)
    if everything:
        show_route_tables(screen, trace)
        _show_tables_of_parts(screen, trace)


def show_before_capture(screen: Screen, trace: Trace, everything: bool = False) -> None:
    """All of `show_trace` that needs no store, while the starter store is still to be captured."""
    show_answer(screen, trace)
    show_lens(screen, trace)
    if everything:
        _show_tables_of_parts(screen, trace)


def show_after_capture(screen: Screen, trace: Trace, everything: bool = False) -> None:
    """The rest, once the trace has its routes."""
    show_late_routes(screen, trace)
    _say_what_was_used(screen, trace, everything)
    if everything:
        show_route_tables(screen, trace)


def _show_tables_of_parts(screen: Screen, trace: Trace) -> None:
    show_source_tables(screen, trace)
    show_target_tables(screen, trace)
    show_lead_tables(screen, trace)


def _say_what_was_used(screen: Screen, trace: Trace, everything: bool) -> None:
    store = f"Store: {store_with_rules(trace.store, trace.rules)}" if trace.store else "No store, so no routes"
    edited = " edited by a tap," if trace.tapped else ""
    about = f"Model: {model_with_engine(trace.model, trace.engine)},{edited} {trace.convention} convention. {store}."
    screen.gap()
    screen.note(about if everything else f"{about} --all shows the rest.")
