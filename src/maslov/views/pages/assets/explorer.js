// The text, the selection, and the address that keeps it. Decision i colours the token at i + 1.

const text = byId("text");
const last = data.decisions.length - 1;
let at = last;

// A token may hold several line ends, so it is a span in each line that it touches.
const spans = data.texts.map((piece, position) => {
  const decision = data.decisions[position - 1];
  if (!position) text.append(html("div", { dir: "auto" }));
  const parts = piece.split("\n");
  return parts.flatMap((part, index) => {
    const ends = index < parts.length - 1;
    if (index && !part && !ends) return [];
    const span = html("span", decision ? { role: "option", "data-at": position - 1 } : {}, part);
    span.classList.toggle("break", ends);
    span.classList.toggle("partial", !piece);
    span.classList.toggle("beyond", position > last || data.decisions[position].generated);
    if (decision) span.title = `after ${decision.read}, it predicts ${decision.rivals[0][0]}`;
    if (decision && !decision.hit) {
      span.classList.add("missed");
      if (!index) span.dataset.guess = decision.rivals[0][0];
    }
    text.lastChild.append(span);
    if (ends) text.append(html("div", { dir: "auto" }));
    return [span];
  });
});
spans.slice(1).forEach(([span], decision) => (span.id = `at-${decision}`));

function colour() {
  const measure = byId("colour").value;
  const byRoute = measure === "route";
  const values = byRoute ? [] : data.decisions.map((decision) => decision[measure]).sort((a, b) => a - b);
  const top = measure === "prob" ? 1 : values[Math.floor(0.95 * values.length)] || 1;
  data.decisions.forEach((decision, index) => {
    for (const span of spans[index + 1]) {
      if (decision.route) span.classList.toggle(decision.route, byRoute);
      span.classList.toggle("scaled", !byRoute);
      if (!byRoute) span.style.setProperty("--scale", `${70 * Math.min(1, decision[measure] / top)}%`);
    }
  });
  byId("route-legend").hidden = byId("pale").hidden = !byRoute;
  byId("scale-legend").hidden = byRoute;
  put("scale-top", measure === "prob" ? "1" : `${+top.toFixed(2)} or more`);
}

function select(index) {
  const mark = (on) => {
    for (const span of spans[at]) span.classList.toggle("read", on);
    for (const span of spans[at + 1]) span.setAttribute("aria-selected", on);
  };
  mark(false);
  at = Math.min(last, Math.max(0, index));
  mark(true);
  const [span] = spans[at + 1];
  text.setAttribute("aria-activedescendant", span.id);
  for (const draw of [drawVerdict, drawRivals, drawWaterfall, drawHeads, drawSection]) draw(data.decisions[at], at);
  text.scrollTop = Math.min(span.offsetTop - 8, Math.max(text.scrollTop, span.offsetTop + 32 - text.clientHeight));
}

function remember() {
  if (!framed) history.replaceState(null, "", `#at=${at}&colour=${byId("colour").value}`);
}

function recall() {
  const address = new URLSearchParams(location.hash.slice(1));
  if ([...byId("colour").options].some((option) => option.value === address.get("colour"))) {
    byId("colour").value = address.get("colour");
  }
  colour();
  select(/^\d+$/.test(address.get("at")) ? +address.get("at") : last);
}

function pick(index) {
  select(index);
  remember();
}

// The token nearest to straight above or below the selected one.
function inNextLine(direction) {
  const place = (index) => spans[index + 1][0].getClientRects()[0];
  const here = place(at);
  let [best, line] = [at, null];
  for (let index = at + direction; index >= 0 && index <= last; index += direction) {
    const there = place(index);
    if (Math.abs(there.top - here.top) < 12) continue;
    if (line !== null && Math.abs(there.top - line) > 12) break;
    if (line === null || Math.abs(there.left - here.left) < Math.abs(place(best).left - here.left)) best = index;
    line ??= there.top;
  }
  return best;
}

text.addEventListener("click", ({ target }) => target.closest("span") && pick(+(target.dataset.at ?? 0)));
document.addEventListener("keydown", (event) => {
  if (event.target.matches("select, [type=range]") || event.altKey || event.ctrlKey || event.metaKey) return;
  const moves = { ArrowLeft: () => at - 1, ArrowRight: () => at + 1 };
  const inText = { Home: () => 0, End: () => last, ArrowUp: () => inNextLine(-1), ArrowDown: () => inNextLine(1) };
  const move = moves[event.key] ?? (event.target === text && inText[event.key]);
  if (!move) return;
  event.preventDefault();
  pick(move());
});
byId("previous").addEventListener("click", () => pick(at - 1));
byId("next").addEventListener("click", () => pick(at + 1));
byId("colour").addEventListener("change", () => {
  colour();
  remember();
});
byId("guesses").addEventListener("change", ({ target }) => text.classList.toggle("guessing", target.checked));
byId("temperature").addEventListener("input", () => drawRivals(data.decisions[at]));
byId("waterfall").addEventListener("change", () => drawWaterfall(data.decisions[at]));
byId("restore").addEventListener("click", () => {
  for (const one of switches) one.checked = true;
  drawWaterfall(data.decisions[at]);
});
window.addEventListener("hashchange", recall);

byId("temperature").max = data.temperatures.length - 1;
byId("guesses").checked = text.classList.toggle("guessing", last < 24);
recall();
