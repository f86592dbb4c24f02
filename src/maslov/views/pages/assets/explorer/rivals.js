// The model's likeliest tokens, at the temperature that the slider gives.

function drawRivals(decision) {
  const stop = data.temperatures.length - 1 - byId("temperature").valueAsNumber; // the slider runs from hot to cold
  const probs = rivalProbs(decision, stop);
  const rows = decision.rivals.map((rival, place) => rivalRow(token(rival.token), probs[place], rival.is_candidate));
  const rest = Math.max(0, 1 - sum(probs));
  rows.push(rivalRow("all others", rest, null));

  putTable("rivals", ["token", "", ">prob", decision.route ? "candidate?" : ""], rows);
  put("degrees", `T = ${data.temperatures[stop].toFixed(1)}`);
}

// The page has the top token's probability at each temperature T. The others follow from it, since the
// ratio of two probabilities at T is their ratio at 1, raised to the power 1 / T.
function rivalProbs(decision, stop) {
  const temperature = data.temperatures[stop];
  return decision.rivals.map((rival, place) => {
    if (temperature === 0) {
      return place === 0 ? 1 : 0;
    }
    const ratio = rival.prob / decision.rivals[0].prob;
    return decision.top_probs[stop] * ratio ** (1 / temperature);
  });
}

function rivalRow(label, prob, isCandidate) {
  let answer = "";
  if (isCandidate !== null) {
    answer = isCandidate ? "yes" : "no";
  }
  return [label, track(bar(0, prob)), percent(prob), answer];
}
