// A grid of layers by heads, coloured by each head's part of the margin, and the few that have the largest parts.

const LEAST_MARKED_LEVEL = 0.2; // of full colour; a head that harms more than this has a minus
const MOST_CARRIERS = 3;

function drawHeads(decision) {
  if (!decision.head_leads.flat().length) {
    return;
  }
  const carriers = mostHelpful(headParts(decision));
  const lead = [" lead over ", token(decision.rivals[1].token)];
  const answer = carriers.length
    ? [...carriers, " add most to its", ...lead, "."]
    : ["No head adds to its", ...lead, "."];
  put("heads-answer", ...answer);

  const full = drawMap("heads", decision.head_leads, (layer, head) => `L${layer}.H${head}`);
  put(
    "heads-note",
    `A row is a layer. Green helps; orange, marked −, harms. Full colour is ${full.toFixed(2)} logits.`,
  );
}

function headParts(decision) {
  return decision.head_leads.flatMap((byHead, layer) =>
    byHead.map((part, head) => ({ name: `L${layer}.H${head}`, part })),
  );
}

// Such as "L3.H2 (+1.20) and L4.mlp (+0.31)", as nodes. It is empty if none helps.
function mostHelpful(parts) {
  const helping = parts.filter((source) => source.part > 0).sort((one, other) => other.part - one.part);
  const named = (name) => (name === "bias" ? "the final norm's bias" : sourceElement(name)); // which is in no block
  return listed(helping.slice(0, MOST_CARRIERS).map(({ name, part }) => [named(name), ` (${signed(part)})`]));
}

// `values` is [layers][columns], in logits. It gives the value that has the full colour.
function drawMap(id, values, nameOf) {
  const full = Math.max(1 / data.units_per_logit, ...values.flat().map(Math.abs));
  const widest = values.reduce((one, other) => (other.length > one.length ? other : one));
  const numbers = widest.map((_, column) => html("th", {}, column));
  const rows = values.map((ofLayer, layer) => {
    const cells = ofLayer.map((value, column) => mapCell(nameOf(layer, column), value, full));
    return html("tr", {}, html("th", {}, `L${layer}`), ...cells);
  });
  put(id, html("tr", {}, html("th", {}), ...numbers), ...rows);
  put(`${id}-readout`, html("span", { class: "dim" }, "Pick a cell to read its value."));
  return full;
}

function mapCell(name, value, full) {
  const level = Math.abs(value) / full;
  const cell = html("td", { style: `--level: ${100 * level}%`, title: `${name}: ${signed(value)}` });
  Object.assign(cell.dataset, { source: name, value: signed(value) });
  cell.classList.add(value < 0 ? "harms" : "helps");
  cell.classList.toggle("strong", level > LEAST_MARKED_LEVEL);
  return cell;
}
