// Each panel draws one decision. `leads` and `heads` come in thousandths of a logit.

const data = JSON.parse(byId("data").textContent);

function drawVerdict(decision, at) {
  const [[predicted]] = decision.rivals;
  const written = decision.hit ? [] : [" The text has ", token(data.decisions[at + 1].read), "."];
  put(
    "headline",
    `After reading${decision.generated ? " its own" : ""} `, token(decision.read, "was-read"), ` at position ${at}, the model predicts `,
    token(predicted, `was-predicted ${decision.route ?? ""}`), ".", ...written,
  );
  const route = html("b", { class: decision.route }, decision.route);
  put("why", ...(decision.route ? ["It is ", route, `: ${decision.why} ${decision.rule}`] : []));
  const [before, match, successor, after, source] = decision.passage ?? [];
  const passage = html("bdi", {}, `…${before}`, html("u", {}, match), html("b", {}, `[${successor}]`), `${after}…`);
  put("passage", ...(decision.passage ? [passage, ` (${source})`] : []));
  put("against", at === data.decisions.length - 1 ? (data.against ?? "") : "");
  put("prob", percent(decision.prob));
  put("margin", decision.margin.toFixed(3));
  put("facet_distance", decision.facet_distance.toFixed(3));
  put("mu", `${decision.mu} of ${decision.circuits.length}`);
  put("pr", decision.pr.toFixed(0));
  const proposed = decision.proposed.map(([text, rule, prob], place) => [
    token(text), place ? rule : `${rule}: its prediction`, percent(prob),
  ]);
  table("proposed", ["token", "rule", ">model's prob"], proposed);
  const circuits = decision.circuits.map(([name, logit, margin, own, same]) => [
    name, signed(logit), signed(margin), token(own + (same ? " ✓" : "")),
  ]);
  table("circuits", ["circuit", ">to logit", ">to margin", "alone, it picks"], circuits);
}

function drawRivals(decision) {
  const stop = data.temperatures.length - 1 - byId("temperature").valueAsNumber;
  const [temperature, top] = [data.temperatures[stop], decision.top_probs[stop]];
  const probs = decision.rivals.map(([, prob], place) => (place ? top * (prob / decision.rivals[0][1]) ** (1 / temperature) || 0 : top));
  const rest = Math.max(0, 1 - probs.reduce((sum, prob) => sum + prob));
  const listed = { true: "yes", false: "no", null: "" };
  const row = (label, prob, candidate) => [label, track(bar(0, prob)), percent(prob), listed[candidate]];
  const rows = decision.rivals.map(([text, , candidate], place) => row(token(text), probs[place], candidate));
  table("rivals", ["token", "", ">prob", decision.route ? "candidate?" : ""], [...rows, row("all others", rest, null)]);
  put("degrees", `T = ${temperature.toFixed(1)}`);
}

// The rows are made once, so that a switch keeps its state and the keyboard's focus.
const switches = data.blocks.map((name) => html("input", { type: "checkbox", checked: "", value: name }));
const falls = [...data.blocks, "margin"].map((name, block) =>
  html("label", {}, switches[block] ?? html("span", {}), html("span", {}, name), track(), html("span", { class: "number" })),
);
put("waterfall", ...falls);

function drawWaterfall(decision) {
  const removed = (leads) => leads.reduce((sum, lead, block) => sum + (switches[block].checked ? 0 : lead / 1000), 0);
  const standing = [0, ...decision.leads.map((leads, rival) => removed(leads) - decision.totals[rival])];
  const sums = [0];
  decision.leads[0].forEach((lead, block) => sums.push(sums.at(-1) + (switches[block].checked ? lead / 1000 : 0)));
  const [low, high] = [Math.min(...sums), Math.max(...sums)];
  const along = (value) => (value - low) / (high - low || 1);
  falls.forEach((fall, block) => {
    const total = block === switches.length;
    const value = total ? -standing[1] : decision.leads[0][block] / 1000;
    const [from, to, kind] = total ? [0, sums.at(-1), "total"] : [sums[block], sums[block + 1], value < 0 ? "harms" : ""];
    fall.children[2].replaceChildren(bar(along(0), along(0), "zero"), bar(along(from), along(to), kind));
    fall.children[3].textContent = signed(value);
  });
  const names = decision.rivals.map(([text]) => text);
  put("waterfall-note", "What each block adds to the lead of ", token(names[0]), " over ", token(names[1]), ".");
  const order = names.map((_, rival) => rival).sort((a, b) => standing[b] - standing[a]);
  const untouched = switches.every((one) => one.checked);
  table("static", ["token", ">behind the leader"], order.map((rival) => [token(names[rival]), (standing[order[0]] - standing[rival]).toFixed(2)]));
  put("static-verdict", ...(untouched ? [] : [order[0] ? "It flips to " : "It is still ", token(names[order[0]]), " (static)."]));
  byId("restore").hidden = untouched;
}

function drawHeads(decision) {
  const full = decision.heads.flat().reduce((most, value) => Math.max(most, Math.abs(value)), 1);
  const cell = (value, layer, head) =>
    html("td", {
      class: (value < 0 ? "harms" : "helps") + (Math.abs(value) > full / 5 ? " strong" : ""),
      style: `--level: ${(100 * Math.abs(value)) / full}%`,
      title: `L${layer}.H${head}: ${signed(value / 1000)}`,
    });
  put(
    "heads",
    html("tr", {}, html("th", {}), ...decision.heads[0].map((_, head) => html("th", {}, head))),
    ...decision.heads.map((values, layer) =>
      html("tr", {}, html("th", {}, `L${layer}`), ...values.map((value, head) => cell(value, layer, head))),
    ),
  );
  put("heads-note", `A row is a layer. Green helps; orange, marked −, harms. Full colour is ${(full / 1000).toFixed(2)} logits.`);
}

// Corners come as x, y, x, y, in hundredths of the section's reach.
function drawSection(decision) {
  const shapes = decision.cells.map(([text, flat]) => {
    const [xs, ys] = [flat.filter((_, i) => i % 2 === 0), flat.filter((_, i) => i % 2).map((y) => -y)];
    const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;
    const span = (values) => Math.max(...values) - Math.min(...values);
    const polygon = svg("polygon", { points: xs.map((x, i) => `${x},${ys[i]}`).join(" ") }, svg("title", {}, text));
    const half = 2.5 * text.length;
    const x = Math.min(99 - half, Math.max(half - 99, mean(xs)));
    const y = Math.abs(mean(ys)) < 10 && Math.abs(x - 15) < half + 25 ? 16 : mean(ys) + 3;
    return { polygon, label: span(xs) > 1.6 * half && span(ys) > 18 ? [svg("text", { x, y }, text)] : [] };
  });
  const facet = svg("line", { x1: 0, y1: 0, x2: (100 * decision.facet_distance) / decision.reach, y2: 0 });
  put("section", ...shapes.map((s) => s.polygon), ...shapes.flatMap((s) => s.label), facet, svg("circle", { r: 2 }));
  put(
    "section-note",
    "A plane through the final residual (the dot), cut into the regions where each token wins. The line ends at the nearest facet, with ",
    token(decision.facet), `. The square is ${(2 * decision.reach).toPrecision(2)} across.`,
  );
}
