// Edits: knocking out or scaling sources, and what the selected decision becomes when the model is run again.

let editsOnTrial = [];
let numbersRequest = null; // the ids and the edits that the numbers are about

// A name anywhere on the page puts itself into the form.
sourceElement = (name) => html("button", { type: "button", class: "source" }, name);

function chooseSource(name) {
  byId("source").value = name;
  byId("knock-out").focus();
}

function onSourceClick(event) {
  if (event.target.matches("button.source")) {
    chooseSource(event.target.textContent);
  }
}

// A map's readout gets a name that can be clicked, too.
function onCellChosen(event) {
  const { source, value } = event.target.dataset;
  event.target.closest(".scroll").nextElementSibling.replaceChildren(sourceElement(source), `: ${value}`);
  byId("source").value = source;
}

// An edit is tried first, so that a misspelt name never gets into the address. One that comes meanwhile joins it.
function onEdit(event) {
  event.preventDefault();
  const factor = event.submitter === byId("scale") ? byId("factor").valueAsNumber : 0;
  const earlier = tasks.has("numbers") ? editsOnTrial : wantedEdits();
  const edits = [...earlier, { source: byId("source").value.trim(), factor }];
  editsOnTrial = edits;
  byId("undo").disabled = false;
  stopDepth();
  startTask("numbers", "running the edited model", async (signal) => {
    try {
      await findNumbers(edits, signal);
    } catch (error) {
      if (error instanceof Refusal) {
        onPicked(); // to take up what was stopped for this
      }
      throw error;
    }
    go({ edits: editsField(edits), at: selected });
  });
}

function onUndo() {
  const edits = tasks.has("numbers") ? editsOnTrial : wantedEdits();
  stopTask("numbers");
  go({ edits: editsField(edits.slice(0, -1)), at: selected });
}

function removeEdit(place) {
  go({ edits: editsField(wantedEdits().toSpliced(place, 1)), at: selected });
}

function drawEdits(edits) {
  byId("edited").hidden = edits.length === 0;
  byId("undo").disabled = edits.length === 0;
  byId("continuations").hidden = original.tokens.length === 0;
  put("edit-list", ...edits.map(editChip));
  put("before", ...original.tokens.map(writtenToken));
  put("after");
  setStale(["edit-numbers"], !isSame(edits, numbersRequest?.edits));
}

function editChip(edit, place) {
  const what = edit.factor === 0 ? `${edit.source} knocked out` : `${edit.source} × ${edit.factor}`;
  const remove = html("button", { type: "button", class: "live-only", "aria-label": `Remove: ${what}` }, "✕");
  remove.addEventListener("click", () => removeEdit(place));
  return html("span", {}, html("b", {}, what), " ", remove);
}

async function findNumbers(edits, signal) {
  const request = { ids: selectedIds(), edits };
  const position = selected;
  if (!isSame(request, numbersRequest)) {
    drawNumbers(await call("ablate", request, signal), position);
    numbersRequest = request;
  }
  setStale(["edit-numbers"], false);
}

function drawNumbers(ablation, position) {
  const [outcome] = ablation.results;
  const before = () => token(ablation.shown.token);
  const verdict = outcome.flip ? [" flips to ", token(ablation.shown.edited)] : [" holds"];
  const change = ` over the best other token goes from ${ablation.margin.toFixed(3)} to ${outcome.lead.toFixed(3)}.`;
  put("edit-numbers", `At position ${position}, `, before(), ...verdict, ". The lead of ", before(), change);
}

document.addEventListener("click", onSourceClick);
document.addEventListener("chosen", onCellChosen);
byId("edit-form").addEventListener("submit", onEdit);
byId("undo").addEventListener("click", onUndo);
