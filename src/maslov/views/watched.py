"""The part of a report on watched heads and neurons: the passages where each is strongest."""

from maslov.model.source import Source
from maslov.reports.report import Report
from maslov.reports.watched import Peak, WatchedSource
from maslov.views.plots.reports import each_survey_once
from maslov.views.terminal import Screen, quoted


def show_watched(screen: Screen, report: Report) -> None:
    for label, part in each_survey_once(report):
        for watched in part.watched:
            _show_source(screen, watched, where=f" in {label}" if label else "")


def _show_source(screen: Screen, watched: WatchedSource, where: str) -> None:
    screen.heading(f"Where {watched.source} is strongest{where}")
    meaning = " (the length of its output)" if Source.parse(watched.source).is_attention else ""
    screen.note(
        f"Its activation{meaning} runs from {watched.least_activation:.2f} to {watched.most_activation:.2f}, with a "
        f"mean of {watched.mean_activation:.2f}. On average it adds "
        f"{watched.mean_attribution:+.2f} to the predicted token's logit. It is measured at the token in brackets, "
        "whose place is given as document:position."
    )
    if not watched.by_activation:
        screen.say("It was never active.")
    elif watched.most_activation <= 0:
        screen.say("It was never above 0. Unless the model's MLPs are gated, that means that it never fired.")
    _show_peaks(screen, "where it is furthest from 0", watched.by_activation)
    _show_peaks(screen, "where it adds most to the logit", watched.by_attribution)


def _show_peaks(screen: Screen, title: str, peaks: list[Peak]) -> None:
    if not peaks:
        return
    rows = []
    for peak in peaks:
        figures = [f"{peak.activation:.2f}", f"{peak.attribution:+.2f}"]
        place = f"{peak.document}:{peak.position}"
        rows.append([*figures, place, quoted(peak.token), f"...{peak.before}[{peak.read}]"])
    screen.gap()
    screen.table([">activation", ">to logit", ">place", "predicts", title], rows)
