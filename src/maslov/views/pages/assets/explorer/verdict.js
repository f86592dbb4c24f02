// One decision in words and figures, and the two plain tables: the store's candidates, and the top heads and neurons.

function drawVerdict(decision, position) {
  drawHeadline(decision, position);
  drawRoute(decision);
  drawPassage("passage", decision.passage);
  put("match", decision.match_sentence);
  drawPassage("match-passage", decision.match_passage);
  put("against", position === lastPosition ? data.against : "");
  put("tap", decision.tap_sentence);
  put("prob", percent(decision.prob));
  put("margin", decision.margin.toFixed(3));
  put("facet_distance", decision.facet_distance.toFixed(3));
  if (decision.circuits.length) {
    put("mu", `${decision.mu} of ${decision.circuits.length}`);
    put("pr", decision.pr.toFixed(0));
  }
}

function drawHeadline(decision, position) {
  const opening = decision.generated ? "After reading its own " : "After reading ";
  const read = token(decision.read, "was-read");
  const predicted = token(decision.token, `was-predicted ${decision.route ?? ""}`);
  put("headline", opening, read, ` at position ${position}, the model predicts `, predicted, ".");
  if (!decision.hit) {
    const written = decisions[position + 1].read;
    byId("headline").append(" The text has ", token(written), ".");
  }
}

function drawRoute(decision) {
  if (!decision.route) {
    put("why", decision.need_sentence);
    return;
  }
  const route = html("b", { class: decision.route }, decision.route);
  put("why", "It is ", route, `: ${decision.route_sentence} ${decision.rule_sentence} ${decision.need_sentence}`);
}

function drawPassage(id, passage) {
  if (!passage) {
    put(id);
    return;
  }
  const match = html("u", {}, passage.match);
  const successor = html("b", {}, `[${passage.successor}]`);
  const quotation = html("bdi", {}, `…${passage.before}`, match, successor, `${passage.after}…`);
  put(id, quotation, ` (${passage.source})`);
}

function drawProposals(decision) {
  const rows = decision.proposals.map((proposal, place) => {
    const rule = place === 0 ? `${proposal.rule}: its prediction` : proposal.rule;
    return [token(proposal.token), rule, percent(proposal.prob)];
  });
  putTable("proposed", ["token", "rule", ">model's prob"], rows);
}

function drawCircuits(decision) {
  const rows = decision.circuits.map((circuit) => {
    const ownToken = circuit.agrees ? `${circuit.own_token} ✓` : circuit.own_token;
    return [circuit.name, signed(circuit.to_logit), signed(circuit.to_margin), token(ownToken)];
  });
  putTable("circuits", ["head or neuron", ">to logit", ">to margin", "alone, it picks"], rows);
}
