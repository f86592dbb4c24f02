"""One palette for terminals, pages and plots: Okabe and Ito's, which colour-blind readers can tell apart."""

ROUTE_COLOURS = {"retrieved": "#3a9ad9", "selected": "#e69f00", "composed": "#cc79a7"}
HELPS, HARMS = "#009e73", "#d55e00"
INK, MUTED, LINE, PAPER = "#1d2126", "#5f6873", "#d5d9df", "#fffffe"  # in a page, the theme replaces these
