// The text, with each token coloured by the decision that guessed at it.

const FULL_COLOUR_QUANTILE = 0.95; // so that a few outliers do not make the rest pale
const FULL_COLOUR_PERCENT = 70;
const SAME_LINE_PIXELS = 12;
const ROOM_ABOVE_PIXELS = 8; // kept in view around the selected token
const ROOM_BELOW_PIXELS = 32;

const textBox = byId("text");
startLine();
const tokenSpans = data.texts.map(appendToken); // [positions][the lines that the token touches]

function startLine() {
  textBox.append(html("div", { dir: "auto" }));
}

// A token may hold several line ends, so it is a span in each line that it touches.
function appendToken(text, position) {
  const parts = text.split("\n");
  const spans = [];
  parts.forEach((part, index) => {
    const endsLine = index < parts.length - 1;
    const isNothingAfterLineEnd = index > 0 && !endsLine && part === "";
    if (isNothingAfterLineEnd) {
      return;
    }
    const span = html("span", {}, part);
    span.classList.toggle("break", endsLine);
    span.classList.toggle("partial", text === ""); // the token is only a part of a character
    span.classList.toggle("beyond", position > lastPosition || decisions[position].generated);
    spans.push(span);
    textBox.lastChild.append(span);
    if (endsLine) {
      startLine();
    }
  });
  if (position > 0) {
    attachGuess(spans, position - 1);
  }
  return spans;
}

// Makes a token's spans stand for the decision that was made just before it.
function attachGuess(spans, position) {
  const decision = decisions[position];
  for (const span of spans) {
    span.setAttribute("role", "option");
    span.dataset.at = position;
    span.title = `after ${decision.read}, it predicts ${decision.token}`;
    span.classList.toggle("missed", !decision.hit);
  }
  spans[0].id = `at-${position}`;
  if (!decision.hit) {
    spans[0].dataset.guess = decision.token;
  }
}

function spansOfGuess(position) {
  return tokenSpans[position + 1];
}

// The measure is "route", or the name of a number that every decision has.
function colourText(measure) {
  const byRoute = measure === "route";
  decisions.forEach((decision, position) => {
    for (const span of spansOfGuess(position)) {
      span.classList.toggle("scaled", !byRoute);
      if (decision.route) {
        span.classList.toggle(decision.route, byRoute);
      }
    }
  });
  byId("route-legend").hidden = !byRoute;
  byId("pale").hidden = !byRoute;
  byId("scale-legend").hidden = byRoute;
  if (!byRoute) {
    scaleColours(measure);
  }
}

function scaleColours(measure) {
  const full = measure === "prob" ? 1 : highValueOf(measure);
  decisions.forEach((decision, position) => {
    const level = Math.min(1, decision[measure] / full);
    for (const span of spansOfGuess(position)) {
      span.style.setProperty("--scale", `${FULL_COLOUR_PERCENT * level}%`);
    }
  });
  put("scale-top", measure === "prob" ? "1" : `${Number(full.toFixed(2))} or more`);
}

function highValueOf(measure) {
  const values = decisions.map((decision) => decision[measure]);
  values.sort((one, other) => one - other);
  const high = values[Math.floor(FULL_COLOUR_QUANTILE * values.length)];
  return high > 0 ? high : 1;
}

// Outlines the token that a decision read and the one that it guessed at, or takes the outlines away.
function markDecision(position, isSelected) {
  for (const span of tokenSpans[position]) {
    span.classList.toggle("read", isSelected);
  }
  for (const span of spansOfGuess(position)) {
    span.setAttribute("aria-selected", isSelected);
  }
}

// Scrolls the text, and never the page, as little as will show the decision.
function revealDecision(position) {
  const span = spansOfGuess(position)[0];
  const least = span.offsetTop + ROOM_BELOW_PIXELS - textBox.clientHeight;
  const most = span.offsetTop - ROOM_ABOVE_PIXELS;
  textBox.scrollTop = clamp(textBox.scrollTop, least, most);
  textBox.setAttribute("aria-activedescendant", span.id);
}

// The decision nearest to straight above (direction -1) or below (1) the given one.
function inNextLine(start, direction) {
  const here = boxOf(start);
  let nextLineTop = null;
  let nearest = start;
  let nearestOffset = Infinity;
  for (let position = start + direction; position >= 0 && position <= lastPosition; position += direction) {
    const there = boxOf(position);
    if (Math.abs(there.top - here.top) < SAME_LINE_PIXELS) {
      continue;
    }
    nextLineTop ??= there.top;
    if (Math.abs(there.top - nextLineTop) > SAME_LINE_PIXELS) {
      break;
    }
    const offset = Math.abs(there.left - here.left);
    if (offset < nearestOffset) {
      nearest = position;
      nearestOffset = offset;
    }
  }
  return nearest;
}

function boxOf(position) {
  return spansOfGuess(position)[0].getClientRects()[0];
}
