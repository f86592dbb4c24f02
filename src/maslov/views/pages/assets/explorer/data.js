// The trace. Its records come as lists, to keep the page small; explorer.py says what each field means.

// Decision i is made after reading the token at position i, and is a guess at the token at i + 1.
let data = null;
let decisions = [];
let lastPosition = -1;

function record(kind, values) {
  const names = data.fields[kind];
  return Object.fromEntries(names.map((name, place) => [name, values[place]]));
}

function inLogits(rows) {
  return rows.map((row) => row.map((units) => units / data.units_per_logit));
}

function readDecision(values) {
  const decision = record("decision", values);
  decision.passage &&= record("passage", decision.passage);
  decision.match_passage &&= record("passage", decision.match_passage);
  decision.rivals = decision.rivals.map((rival) => record("rival", rival));
  decision.proposals = decision.proposals.map((proposal) => record("proposal", proposal));
  decision.circuits = decision.circuits.map((circuit) => record("circuit", circuit));
  decision.experts = decision.experts.map((expert) => record("expert", expert));
  decision.cells = decision.cells.map((cell) => record("cell", cell));
  decision.block_leads = inLogits(decision.block_leads);
  decision.head_leads = inLogits(decision.head_leads);
  decision.token = decision.rivals[0].token;
  return decision;
}

function readTrace(given) {
  data = given;
  decisions = data.decisions.map(readDecision);
  lastPosition = decisions.length - 1;
}
