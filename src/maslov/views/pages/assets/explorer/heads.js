// A grid of layers by heads, coloured by each head's part of the margin.

const LEAST_MARKED_LEVEL = 0.2; // of full colour; a head that harms more than this has a minus

function drawHeads(decision) {
  const leads = decision.head_leads; // [layers][its heads]
  const sizes = leads.flat().map(Math.abs);
  const full = Math.max(1 / data.units_per_logit, ...sizes);

  const widest = leads.reduce((one, other) => (other.length > one.length ? other : one));
  const numbers = widest.map((_, head) => html("th", {}, head));
  const rows = leads.map((byHead, layer) => {
    const cells = byHead.map((lead, head) => headCell(`L${layer}.H${head}`, lead, full));
    return html("tr", {}, html("th", {}, `L${layer}`), ...cells);
  });
  put("heads", html("tr", {}, html("th", {}), ...numbers), ...rows);
  put(
    "heads-note",
    `A row is a layer. Green helps; orange, marked −, harms. Full colour is ${full.toFixed(2)} logits.`,
  );
}

function headCell(name, lead, full) {
  const level = Math.abs(lead) / full;
  const cell = html("td", { style: `--level: ${100 * level}%`, title: `${name}: ${signed(lead)}` });
  cell.classList.add(lead < 0 ? "harms" : "helps");
  cell.classList.toggle("strong", level > LEAST_MARKED_LEVEL);
  return cell;
}
