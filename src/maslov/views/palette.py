"""One palette for terminals, pages and plots: Okabe and Ito's, which colour-blind readers can tell apart."""

ROUTE_COLOURS = {"retrieved": "#3a9ad9", "selected": "#e69f00", "composed": "#cc79a7"}
HELPS = "#009e73"
HARMS = "#d55e00"

# A page finds these four in a plot by their values, and puts its theme's colours in their place.
INK = "#1d2126"
MUTED = "#5f6873"
LINE = "#d5d9df"
PAPER = "#fffffe"  # not quite white, so that no other white is taken for it
