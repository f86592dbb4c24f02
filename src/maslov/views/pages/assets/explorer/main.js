// The selected decision, the address that keeps it, and the controls that change it.

const MOST_TOKENS_WITH_GUESSES = 24; // a longer text opens without the model's other guesses written in

const colourMenu = byId("colour");
let selected = lastPosition;

function select(position) {
  markDecision(selected, false);
  selected = clamp(position, 0, lastPosition);
  markDecision(selected, true);

  const decision = decisions[selected];
  drawVerdict(decision, selected);
  drawProposals(decision);
  drawCircuits(decision);
  drawRivals(decision);
  drawWaterfall(decision);
  drawHeads(decision);
  drawExperts(decision);
  drawSection(decision);
  revealDecision(selected);
}

function pick(position) {
  select(position);
  writeAddress();
}

// A notebook's frame has no address of its own.
function writeAddress() {
  if (!isFramed) {
    history.replaceState(null, "", `#at=${selected}&colour=${colourMenu.value}`);
  }
}

function readAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  const measures = Array.from(colourMenu.options, (option) => option.value);
  if (measures.includes(address.get("colour"))) {
    colourMenu.value = address.get("colour");
  }
  colourText(colourMenu.value);

  const hasPosition = /^\d+$/.test(address.get("at"));
  select(hasPosition ? Number(address.get("at")) : lastPosition);
}

function onTextClick(event) {
  const span = event.target.closest("span");
  if (span) {
    pick(Number(span.dataset.at ?? 0)); // nothing guessed at the first token
  }
}

function onKey(event) {
  const isForAnotherControl = event.target.matches("select, [type=range]");
  if (isForAnotherControl || event.altKey || event.ctrlKey || event.metaKey) {
    return;
  }
  const position = positionAfterKey(event.key, event.target === textBox);
  if (position !== null) {
    event.preventDefault();
    pick(position);
  }
}

// It is null for a key that moves nothing. Keys that would scroll the page count only while the text has the focus.
function positionAfterKey(key, textHasFocus) {
  switch (key) {
    case "ArrowLeft":
      return selected - 1;
    case "ArrowRight":
      return selected + 1;
    case "ArrowUp":
      return textHasFocus ? inNextLine(selected, -1) : null;
    case "ArrowDown":
      return textHasFocus ? inNextLine(selected, 1) : null;
    case "Home":
      return textHasFocus ? 0 : null;
    case "End":
      return textHasFocus ? lastPosition : null;
    default:
      return null;
  }
}

function showGuesses(areShown) {
  byId("guesses").checked = areShown;
  textBox.classList.toggle("guessing", areShown);
}

textBox.addEventListener("click", onTextClick);
document.addEventListener("keydown", onKey);
window.addEventListener("hashchange", readAddress);
byId("previous").addEventListener("click", () => pick(selected - 1));
byId("next").addEventListener("click", () => pick(selected + 1));
byId("guesses").addEventListener("change", (event) => showGuesses(event.target.checked));
byId("temperature").addEventListener("input", () => drawRivals(decisions[selected]));
byId("waterfall").addEventListener("change", () => drawWaterfall(decisions[selected]));
byId("restore").addEventListener("click", () => {
  switchAllOn();
  drawWaterfall(decisions[selected]);
});
colourMenu.addEventListener("change", () => {
  colourText(colourMenu.value);
  writeAddress();
});

byId("temperature").max = lastTemperature;
showGuesses(decisions.length <= MOST_TOKENS_WITH_GUESSES);
readAddress();
