// The whole state is in the address. A control changes the address with `go`, and `render` then makes the page match
// it. Only picking a token is drawn at once, and an edit is first tried.
//
//   prompt, messages or ids   the text: as typed, as a chat in JSON, or as numbers with commas
//   generate, edits           how many tokens to write; such as L3.H2*0,L4.mlp*2
//   at, colour                the selected decision and the colouring, which the explorer itself keeps
//   origin                    the row that the text came from
//   view                      "browse", or nothing for the explorer
//   collection, bins, token, document, sort, offset    the rows that are browsed

const TEXT_FIELDS = ["prompt", "messages", "ids", "generate", "at", "origin"];

// A change to null or "" takes its field away. Each call is a step that the browser's Back button undoes.
function go(changes) {
  const address = addressFields();
  for (const [name, value] of Object.entries(changes)) {
    if (value === null || value === "") {
      address.delete(name);
    } else {
      address.set(name, value);
    }
  }
  if (`#${address}` !== location.hash) {
    history.pushState(null, "", `#${address}`);
  }
  render();
}

function without(fields) {
  return Object.fromEntries(fields.map((name) => [name, null]));
}

// An address may have been cut short or edited. What cannot be read is taken to be absent.
function jsonField(name, isSound) {
  try {
    const value = JSON.parse(addressFields().get(name));
    return isSound(value) ? value : null;
  } catch {
    return null;
  }
}

function wantedMessages() {
  return jsonField("messages", (messages) => messages.every((message) => typeof message.content === "string"));
}

// The body of a request to explain the text, or null if there is none.
function wantedText() {
  const address = addressFields();
  const prompt = wantedMessages() ?? address.get("ids")?.split(",").map(Number) ?? address.get("prompt");
  return prompt === null ? null : { prompt, generate: Number(address.get("generate")) || 0 };
}

function wantedEdits() {
  const written = addressFields().get("edits")?.split(",") ?? [];
  return written.map((edit) => {
    const [source, factor] = edit.split("*");
    return { source, factor: Number(factor ?? 0) };
  });
}

function editsField(edits) {
  return edits.map((edit) => `${edit.source}*${edit.factor}`).join(",");
}
