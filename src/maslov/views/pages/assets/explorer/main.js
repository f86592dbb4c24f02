// The selected decision, the address that keeps it, and the controls that change it.

const MOST_TOKENS_WITH_GUESSES = 24; // a longer text opens without the list of the model's other guesses

const colourMenu = byId("colour");
let selected = 0;

// Shows a text at the decision that the address names. `opening` is the one to show if it names none.
function showTrace(given, opening) {
  readTrace(given);
  drawText();
  makeWaterfall();
  byId("temperature").max = data.temperatures.length - 1;
  textBox.scrollTop = 0;
  selected = opening ?? openingPosition();
  readAddress();
}

// A prompt is about its last decision. A text that is too long to see at once is read from its start.
function openingPosition() {
  const isLong = textBox.scrollHeight > textBox.clientHeight;
  return isLong && !data.against ? 0 : lastPosition;
}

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
  document.dispatchEvent(new Event("picked"));
}

function addressFields() {
  return new URLSearchParams(location.hash.slice(1));
}

// A notebook's frame has no address of its own. The live page keeps more in it, which stays.
function writeAddress() {
  if (!isFramed) {
    const address = addressFields();
    address.set("at", selected);
    address.set("colour", colourMenu.value);
    history.replaceState(null, "", `#${address}`);
  }
}

function readAddress() {
  const address = addressFields();
  const measures = Array.from(colourMenu.options, (option) => option.value);
  if (measures.includes(address.get("colour"))) {
    colourMenu.value = address.get("colour");
  }
  colourText(colourMenu.value);

  const hasPosition = /^\d+$/.test(address.get("at"));
  select(hasPosition ? Number(address.get("at")) : selected);
}

function onTextClick(event) {
  const span = event.target.closest("span");
  if (span) {
    pick(decisionAfterClick(span, selected));
  }
}

function onTokenButtonClick(event) {
  const button = event.target.closest("button[data-at]");
  if (button) {
    pick(Number(button.dataset.at));
    textBox.focus({ preventScroll: true });
  }
}

function onKey(event) {
  const isForAnotherControl = event.target.matches("select, textarea, input:not([type=checkbox]), .map");
  if (isForAnotherControl || !textBox.checkVisibility() || event.altKey || event.ctrlKey || event.metaKey) {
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
  byId("other-guesses").hidden = !areShown;
}

textBox.addEventListener("click", onTextClick);
document.addEventListener("keydown", onKey);
byId("explorer").addEventListener("click", onTokenButtonClick);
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

// A saved page holds its text. The live one has none yet.
const saved = JSON.parse(byId("data").textContent);
showGuesses(saved !== null && saved.decisions.length <= MOST_TOKENS_WITH_GUESSES);
if (saved) {
  showTrace(saved, saved.opening);
  window.addEventListener("hashchange", readAddress);
  if (!isFramed) {
    textBox.focus({ preventScroll: true });
  }
}
