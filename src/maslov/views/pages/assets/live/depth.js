// What is found of the selected decision only when it is picked: the lens, the context needed, and the total effects.

const SETTLING_MILLISECONDS = 150; // so that holding an arrow key down sends no requests
const MOST_TOKENS_UNASKED = 32; // after a longer context the total effects are slow, and wait to be asked for
const UNIT = about.level === "circuit" ? "head" : "block";

let settling = null;
let effects = null; // the total effects that were last found, which no edit changes

function onPicked() {
  stopDepth();
  setStale(["need", "lens", "edit-numbers"], true);
  byId("python-card").hidden = true;
  put("lens-heading", `Through the layers, at position ${selected}`);
  put("effects-heading", `Total effects, at position ${selected}`);
  if (selectedIds().join() === effects?.ids.join()) {
    drawEffects(effects);
  } else {
    offerEffects();
  }
  settling = setTimeout(() => startTask("depth", "looking into this token", findDepth), SETTLING_MILLISECONDS);
}

function stopDepth() {
  clearTimeout(settling);
  stopTask("depth");
  stopTask("effects");
}

async function findDepth(signal) {
  const ids = selectedIds();
  const edits = wantedEdits();
  if (edits.length) {
    await findNumbers(edits, signal);
  }
  drawDepth(await call("inspect", { ids, edits }, signal));
  if (ids.length <= MOST_TOKENS_UNASKED && ids.join() !== effects?.ids.join()) {
    findEffects();
  }
}

function drawDepth(found) {
  const isShown = (layer, place, all) => layer.token_id !== all[place - 1]?.token_id || place === all.length - 1;
  const rows = found.lens
    .filter(isShown)
    .map((layer) => [layer.layer, token(layer.shown), percent(layer.prob), layer.final_rank.toLocaleString("en")]);
  putTable("lens", ["after layer", "it predicts", ">prob", ">rank of its final token"], rows);
  put("need", found.need_sentence);
  setStale(["need", "lens"], false);
}

function offerEffects() {
  put("effects-answer", `What the token loses when a ${UNIT} is knocked out, and every later layer reacts.`);
  byId("find-effects").hidden = false;
  byId("effects-found").hidden = true;
}

function findEffects() {
  const ids = selectedIds();
  startTask("effects", `knocking out each ${UNIT}`, async (signal) => {
    effects = await call("effects", { ids }, signal);
    drawEffects(effects);
  });
}

// An effect is how far the token's lead falls without the source, so one that helps is positive, as in the other map.
function drawEffects(ablation) {
  const byLayer = [];
  for (const outcome of ablation.results.filter((one) => one.source !== "embed")) {
    const layer = Number(outcome.source.match(/\d+/)[0]);
    (byLayer[layer] ??= []).push({ name: outcome.source, part: -outcome.margin_change });
  }
  const layers = Array.from(byLayer, (sources) => sources ?? []);
  const values = layers.map((sources) => sources.map((source) => source.part));
  const full = drawMap("effects", values, (layer, column) => layers[layer][column].name);

  const needed = mostHelpful(layers.flat());
  const flips = ablation.results.filter((outcome) => outcome.flip).length;
  const whose = wantedEdits().length ? "In the unedited model, the lead of " : "The lead of ";
  const lead = needed.length ? [whose, token(ablation.shown.token), " depends most on ", ...needed, ". "] : [];
  put(
    "effects-answer",
    ...lead,
    `Knocked out alone, ${flips} of the ${ablation.results.length} ${UNIT}s would flip it.`,
  );
  put(
    "effects-note",
    `Each ${UNIT} is zeroed at every position, and later layers react. So one that works only `,
    `through others shows here, and not in the direct parts below. Full colour is ${full.toFixed(2)} logits.`,
  );
  byId("find-effects").hidden = true;
  byId("effects-found").hidden = false;
}

document.addEventListener("picked", onPicked);
byId("find-effects").addEventListener("click", findEffects);
