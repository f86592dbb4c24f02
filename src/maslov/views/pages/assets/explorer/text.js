// The text, with each token coloured by the decision that guessed at it.

const FULL_COLOUR_QUANTILE = 0.95; // so that a few outliers do not make the rest pale
const FULL_COLOUR_PERCENT = 70;
const SAME_LINE_PIXELS = 12;
const ROOM_ABOVE_PIXELS = 8; // kept in view around the selected token
const ROOM_BELOW_PIXELS = 32;

const textBox = byId("text");
let tokenSpans = []; // [positions + 1][the spans that the token touches]; the last is the model's next token
const spanTokens = new WeakMap(); // for each span, the positions of the tokens that share it

function drawText() {
  put("text");
  startLine();
  tokenSpans = data.texts.map(() => []);
  for (const run of runsOf(data.texts)) {
    appendRun(run.text, run.positions);
  }
  shareLigatures();
  const firstGenerated = decisions.findIndex((decision) => decision.generated);
  tokenSpans[firstGenerated]?.[0].classList.add("continues");
  byId("bar-note").hidden = firstGenerated < 0;

  // It is set apart, since it need not fit the letters before it.
  const next = newSpan(decisions[lastPosition].token.slice(1, -1), []);
  next.classList.add("next");
  spanTokens.set(next, [lastPosition + 1]);
  tokenSpans.push([next]);
  decisions.forEach(attachGuess);
  listOtherGuesses();
}

function startLine() {
  textBox.append(html("div", { dir: "auto" }));
}

// A run may hold several line ends, so it is a span in each line that it touches.
function appendRun(text, positions) {
  const parts = text.split("\n");
  parts.forEach((part, index) => {
    const endsLine = index < parts.length - 1;
    const isNothingAfterLineEnd = index > 0 && !endsLine && part === "";
    if (!isNothingAfterLineEnd) {
      newSpan(part, positions).classList.toggle("break", endsLine);
    }
    if (endsLine) {
      startLine();
    }
  });
}

function newSpan(text, positions) {
  const span = html("span", {}, text);
  spanTokens.set(span, positions);
  for (const position of positions) {
    tokenSpans[position].push(span);
  }
  textBox.lastChild.append(span);
  return span;
}

// A font may draw two letters as one, as lam and alef always are. The second then has no width, and shares the first's.
function shareLigatures() {
  const spans = textBox.checkVisibility() ? [...textBox.querySelectorAll("span")] : [];
  const hasNoWidth = (span) => span.getBoundingClientRect().width < 1;
  let drawn = null;
  for (const span of spans) {
    if (drawn === null || !hasNoWidth(span)) {
      drawn = span;
      continue;
    }
    for (const position of spanTokens.get(span).filter((own) => !spanTokens.get(drawn).includes(own))) {
      spanTokens.set(drawn, [...spanTokens.get(drawn), position]);
      tokenSpans[position].push(drawn);
    }
  }
}

// Makes a token's spans stand for the decision that was made just before it. A shared span goes by its first token.
function attachGuess(decision, position) {
  for (const span of spansOfGuess(position)) {
    if (span.dataset.at === undefined) {
      span.setAttribute("role", "option");
      span.dataset.at = position;
      span.id = byId(`at-${position}`) ? `at-${position}-${spansOfGuess(position).indexOf(span)}` : `at-${position}`;
      span.title = `after ${decision.read}, it predicts ${decision.token}`;
      span.classList.toggle("missed", !decision.hit);
    }
  }
}

// Below the text and never inside it, so that its words stay whole.
function listOtherGuesses() {
  const buttons = decisions.flatMap((decision, position) => {
    if (decision.hit) {
      return [];
    }
    const written = token(decisions[position + 1].read, "dim");
    const attributes = { type: "button", "data-at": position, tabindex: -1 };
    return [html("button", attributes, token(decision.token), " instead of ", written)];
  });
  put("other-guesses", ...buttons);
}

// The tokens that have a part in the same characters as this one, itself among them. Nothing guessed at the first.
function tokensSharingWith(position) {
  const sharers = new Set(tokenSpans[position].flatMap((span) => spanTokens.get(span)));
  return [...sharers].filter((sharer) => sharer > 0).sort((one, other) => one - other);
}

// A click on a span that several tokens share goes to each of their decisions in turn.
function decisionAfterClick(span, current) {
  const positions = spanTokens.get(span).filter((position) => position > 0);
  const next = positions[(positions.indexOf(current + 1) + 1) % positions.length];
  return positions.length ? next - 1 : 0;
}

function colouredSpans() {
  return Array.from(textBox.querySelectorAll("[data-at]"), (span) => [span, decisions[span.dataset.at]]);
}

function spansOfGuess(position) {
  return tokenSpans[position + 1];
}

// The measure is "route", or the name of a number that every decision has.
function colourText(measure) {
  const byRoute = measure === "route";
  for (const [span, decision] of colouredSpans()) {
    span.classList.toggle("scaled", !byRoute);
    if (decision.route) {
      span.classList.toggle(decision.route, byRoute);
    }
  }
  byId("route-legend").hidden = !byRoute;
  byId("pale").hidden = !byRoute;
  byId("scale-legend").hidden = byRoute;
  if (!byRoute) {
    scaleColours(measure);
  }
}

function scaleColours(measure) {
  const full = measure === "prob" ? 1 : highValueOf(measure);
  for (const [span, decision] of colouredSpans()) {
    const level = Math.min(1, decision[measure] / full);
    span.style.setProperty("--scale", `${FULL_COLOUR_PERCENT * level}%`);
  }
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
