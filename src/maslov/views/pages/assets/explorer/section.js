// A plane through the final residual, cut into the cells where each token wins.
// Lengths are in the drawing's units: the residual is at 0, and the square's edges are at -EDGE and EDGE.

const EDGE = 100; // as in the viewBox, and in UNITS_PER_REACH of explorer.py
const CHARACTER_WIDTH = 5;
const LEAST_LABELLED_HEIGHT = 18;
const FACET_LINE = { middle: 15, halfWidth: 25, halfHeight: 10 }; // the room that labels leave for the dot and its line
const BELOW_FACET_LINE = 16;
const BASELINE_DROP = 3; // from the middle of a label to its baseline

function drawSection(decision) {
  const polygons = [];
  const labels = [];
  for (const cell of decision.cells) {
    const outline = outlineOf(cell);
    polygons.push(cellPolygon(cell.token, outline));
    if (hasRoomFor(cell.token, outline)) {
      labels.push(cellLabel(cell.token, outline));
    }
  }
  const toFacet = svg("line", { x1: 0, y1: 0, x2: (EDGE * decision.facet_distance) / decision.reach, y2: 0 });
  const residual = svg("circle", { r: 2 });
  put("section", ...polygons, ...labels, toFacet, residual);

  put(
    "section-note",
    "A plane through the final residual (the dot), cut into the regions where each token wins. ",
    "The line ends at the nearest facet, with ",
    token(decision.facet_token),
    `. The square is ${(2 * decision.reach).toPrecision(2)} across.`,
  );
}

function outlineOf(cell) {
  const outline = { xs: [], ys: [] };
  for (let place = 0; place < cell.corners.length; place += 2) {
    outline.xs.push(cell.corners[place]);
    outline.ys.push(-cell.corners[place + 1]); // in SVG, y runs downwards
  }
  return outline;
}

function cellPolygon(text, outline) {
  const points = outline.xs.map((x, corner) => `${x},${outline.ys[corner]}`);
  return svg("polygon", { points: points.join(" ") }, svg("title", {}, text));
}

// A label may be a little wider than its cell.
function hasRoomFor(text, outline) {
  return extent(outline.xs) > 0.8 * CHARACTER_WIDTH * text.length && extent(outline.ys) > LEAST_LABELLED_HEIGHT;
}

// In the middle of its cell, but inside the square and clear of the line to the facet.
function cellLabel(text, outline) {
  const halfWidth = (CHARACTER_WIDTH * text.length) / 2;
  const furthest = EDGE - 1 - halfWidth;
  const x = clamp(mean(outline.xs), -furthest, furthest);
  const middle = mean(outline.ys);

  const isLevelWithLine = Math.abs(middle) < FACET_LINE.halfHeight;
  const isAcrossLine = Math.abs(x - FACET_LINE.middle) < halfWidth + FACET_LINE.halfWidth;
  const y = isLevelWithLine && isAcrossLine ? BELOW_FACET_LINE : middle + BASELINE_DROP;
  return svg("text", { x, y }, text);
}

function mean(values) {
  return sum(values) / values.length;
}

function extent(values) {
  return Math.max(...values) - Math.min(...values);
}
