"""The logit lens as a table: a row for each layer."""

from maslov.explanations.trace import Trace
from maslov.views.terminal import Screen, quoted
from maslov.views.trace.sentences import probability

RUNNERS_UP_SHOWN = 2


def show_lens(screen: Screen, trace: Trace) -> None:
    if trace.lens is None:
        return
    last = trace[-1]
    header = [">layer", "predicts", ">prob", "next best", f">rank of {quoted(last.token)}", ">prob"]
    other = trace.token if trace.token and trace.token.token_id != last.token_id else None
    if other:
        header += [f">rank of {quoted(other.token)}", ">prob"]

    rows = []
    for layer in trace.lens:
        runners_up = " ".join(quoted(rival.token) for rival in layer.rivals[1 : 1 + RUNNERS_UP_SHOWN])
        row = [str(layer.layer), quoted(layer.token), probability(layer.prob), runners_up]
        row += [f"{layer.final_rank:,}", f"{layer.final_prob:.1%}"]
        if other:
            row += [f"{layer.token_rank:,}", f"{layer.token_prob:.1%}"]
        rows.append(row)

    screen.heading(f"The prediction after each layer, at the last {quoted(last.read)}")
    screen.table(header, rows)
    screen.note("  Each row reads the residual after that layer as if the model ended there (the logit lens).")
