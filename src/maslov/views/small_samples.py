"""What a report on few decisions can and cannot tell, and how many would tell more."""

import math

from maslov.core.errors import argument
from maslov.reports.report import Report, SurveyReport
from maslov.views.estimates import FEW_PASSAGES
from maslov.views.terminal import Screen, counted

WANTED_HALF_WIDTH = 0.02  # of a share's interval, to either side
LARGE_HALF_WIDTH = 0.04  # a sample with a wider interval than this counts as small
FEW_DECISIONS = 100  # on one route
LEAST_ADVISED = 5000  # decisions


def show_small_sample(screen: Screen, report: Report) -> None:
    """It speaks of the least exact of the report's surveys."""
    label, part = max(zip(report.labels, report.surveys), key=lambda labelled: _half_width(labelled[1]))
    survey = part.survey
    half_width = _half_width(part)
    if not survey.n or (half_width <= LARGE_HALF_WIDTH and part.passages >= FEW_PASSAGES):
        return

    screen.heading(f"This is a small sample: {label}" if label else "This is a small sample")
    size = f"With {counted(survey.n, 'decision')} in {counted(part.passages, 'passage')}"
    if part.passages < 2:
        screen.say(f"{size}, the figures describe that passage exactly, and tell nothing of any other text.")
    else:
        points = math.ceil(100 * half_width)
        screen.say(
            f"{size}, a share over all of them is known to within about {points} points. "
            "That can tell a common kind of decision from a rare one. "
            f"It cannot tell which of two shares is larger if they are under {2 * points} points apart."
        )
    counts = {route: round((share.share or 0) * share.n) for route, share in part.routes.items() if share.n}
    if rare := [f"{route} ({count:,})" for route, count in counts.items() if count < FEW_DECISIONS]:
        screen.say(f"Too few decisions are {' or '.join(rare)} for their rows to be more than a hint.")

    if survey.complete:
        advised = LEAST_ADVISED if part.passages < FEW_PASSAGES else survey.n * (half_width / WANTED_HALF_WIDTH) ** 2
        sample = argument("sample", max(LEAST_ADVISED, int(round(advised, -3))))
        screen.say(f"To come within about 2 points, survey that much text or more with {sample}, into a new folder.")
    else:
        screen.say(f"To get the rest of its {survey.planned:,} decisions, run the same survey again.")


def _half_width(part: SurveyReport) -> float:
    """How far the widest interval of a headline share reaches to either side."""
    bounds = [(share.low, share.high) for share in part.routes.values()]
    if "accuracy" in part.tables:  # fieldrun keeps only the tables that were asked for
        accuracy = part.tables["accuracy"].rows["all"]["model"]
        bounds.append((accuracy.low, accuracy.high))
    return max(((high - low) / 2 for low, high in bounds if low is not None and high is not None), default=0.0)
