// From the text and the edits in the address, to what the explorer shows of them. That takes up to three steps:
//
//   1. The unedited model answers, and its reply streams in. That is `original`, which is kept while the text stays.
//   2. If there are edits, the edited model explains that same text. Until then, the explanation is pale.
//   3. The edited model writes its own continuation.

const EXPLANATION = ["text", "verdict", "panels"];

let original = null; // the answer's ids, decisions and explorer, with its `text` and the `tokens` that were streamed
let finishedView = null; // the text and the edits for which all three steps are done

function isSame(one, other) {
  return JSON.stringify(one) === JSON.stringify(other);
}

function isAnswered(text) {
  return original !== null && isSame(original.text, text);
}

function setStale(ids, isStale) {
  for (const id of ids) {
    byId(id).classList.toggle("stale", isStale);
  }
}

function renderText() {
  const text = wantedText();
  const edits = wantedEdits();
  drawChat();
  put("origin", addressFields().get("origin") ?? "");
  if (isSame(finishedView, { text, edits })) {
    readAddress();
    onPicked();
    return;
  }

  stopDepth();
  stopAllTasks();
  finishedView = null;
  if (!isAnswered(text)) {
    byId("explorer").hidden = true;
    byId("reply").hidden = true;
  }
  if (text !== null) {
    const label = isAnswered(text) ? "running the edited model" : "answering";
    startTask("text", label, (signal) => showText(text, edits, signal));
  }
}

async function showText(text, edits, signal) {
  if (!isAnswered(text)) {
    original = await answerTo(text, signal);
  }
  drawReply();
  drawEdits(edits);
  // With edits too, so that one which the model refuses can be seen and removed.
  if (edits.length === 0 || byId("explorer").hidden) {
    showExplanation(original);
  }

  if (edits.length) {
    setStale([...EXPLANATION, "after", "need", "lens"], true);
    const continuation = original.tokens.map((line) => line.token.token_id);
    showExplanation(await call("explain", { prompt: text.prompt, continuation, edits }, signal));
  }
  onPicked();

  if (edits.length && text.generate) {
    await streamInto("after", { ...text, edits }, signal);
  }
  setStale(["after"], false);
  finishedView = { text, edits };
  offerKeeping();
}

// Unless the address names a decision, it opens at the one that follows the prompt.
function showExplanation(answer) {
  byId("explorer").hidden = false;
  setStale(EXPLANATION, false);
  showTrace(answer.explorer, original.decisions.length - 1 - original.tokens.length);
}

async function answerTo(text, signal) {
  byId("reply").hidden = false;
  const answer = await streamInto("reply", text, signal);
  if (byId("prompt").value === wantedMessages()?.at(-1).content) {
    byId("prompt").value = "";
  }
  return { ...answer, text };
}

// Writes each token into an element as it comes. It gives the last line, and as `tokens` all those before it.
async function streamInto(id, text, signal) {
  const tokens = [];
  put(id);
  const answer = await call("explain", text, signal, (line) => {
    if (line.token) {
      tokens.push(line);
      byId(id).append(writtenToken(line));
    }
  });
  return { ...answer, tokens };
}

function writtenToken(line) {
  const span = html("span", { class: line.token.route ?? "" }, line.shown);
  span.classList.toggle("break", line.shown.includes("\n"));
  return span;
}

// Outside a chat, the explorer's own text shows the reply once it is whole.
function drawReply() {
  put("reply", ...original.tokens.map(writtenToken));
  byId("reply").hidden = wantedMessages() === null;
}

function drawChat() {
  const messages = wantedMessages() ?? [];
  const roleOf = (message) => (message.role === "user" ? "user" : "");
  put("messages", ...messages.map((message) => html("p", { class: roleOf(message), dir: "auto" }, message.content)));
  byId("new-chat").hidden = messages.length === 0;
}

// What the model reads for the selected decision. The ids may begin with a BOS, which has no position.
function selectedIds() {
  return original.ids.slice(0, original.ids.length - lastPosition + selected);
}
