// One decision in words and figures, and the two plain tables: the store's candidates, and the top heads and neurons.

function drawVerdict(decision, position) {
  drawHeadline(decision, position);
  drawSpelling(decision, position);
  drawSummary(decision);
  drawRoute(decision);
  drawPassage("passage", decision.passage);
  put("match", ...sentence(decision.match_sentence));
  drawPassage("match-passage", decision.match_passage);
  put("against", ...sentence(position === lastPosition ? data.against : ""));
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
  const model = data.is_edited ? "the edited model" : "the model";
  put("headline", opening, read, ` at position ${position}, ${model} predicts `, predicted, ".");
  if (!decision.hit) {
    const written = decisions[position + 1].read;
    byId("headline").append(" The text has ", token(written), ".");
  }
}

// Names the characters of tokens that are hard to read, and offers the other tokens of the same character.
function drawSpelling(decision, position) {
  const predictedNote = decision.hit && position < lastPosition ? data.notes[position + 1] : decision.token_note;
  const notes = [
    [decision.read, data.notes[position]],
    [decision.token, predictedNote],
  ];
  if (!decision.hit) {
    notes.push([decisions[position + 1].read, data.notes[position + 1]]);
  }
  put("spelling", ...notes.flatMap(([text, note]) => (note ? [token(text), ` is ${note}. `] : [])));

  const sharers = tokensSharingWith(position + 1);
  if (sharers.length > 1) {
    const buttons = sharers.map((other) => {
      const attributes = { type: "button", "data-at": other - 1, "aria-current": other === position + 1 };
      return html("button", attributes, token(decisions[other].read));
    });
    byId("spelling").append(`${sharers.length} tokens share this place in the text: `, ...buttons);
  }
}

// Where the token came from and what carried it, in one sentence.
function drawSummary(decision) {
  const origin = decision.route ? ["It is ", routeElement(decision.route), decision.origin, ", and its"] : ["Its"];
  const carriers = mostHelpful([...headParts(decision), ...partsBesideHeads(decision)]);
  const carried = carriers.length ? [" is carried most by ", ...carriers, "."] : [" is a tie."];
  put("summary", ...origin, " lead over ", token(decision.rivals[1].token), ...carried);
}

// With the heads, these make up the whole margin, but for attention's biases.
function partsBesideHeads(decision) {
  const hasHeads = decision.head_leads.flat().length > 0;
  const blocks = data.blocks.map((name, block) => ({ name, part: decision.block_leads[0][block] }));
  return blocks.filter((block) => !(hasHeads && block.name.endsWith(".attn")));
}

function routeElement(route) {
  return html("b", { class: route }, route);
}

function drawRoute(decision) {
  if (!decision.route) {
    put("why", decision.need_sentence);
    return;
  }
  put(
    "why",
    ...sentence(`${capitalised(decision.route_sentence)} ${decision.rule_sentence} ${decision.need_sentence}`),
  );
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
    return [sourceElement(circuit.name), signed(circuit.to_logit), signed(circuit.to_margin), token(ownToken)];
  });
  putTable("circuits", ["head or neuron", ">to logit", ">to margin", "alone, it picks"], rows);
}
