// Asking: the form, the reply as it streams in, and the text that the explorer then shows.

const TOKENS_IN_A_REPLY = "64";

let original = null; // the unedited model's answer to the text: its key, ids, tokens and explorer
let shownKey = null; // names the text and the edits that the explorer now shows

function onAsk(event) {
  event.preventDefault();
  const typed = byId("prompt").value;
  const text = byId("is-chat").checked ? { messages: JSON.stringify(chatWith(typed)) } : { prompt: typed };
  if (typed !== "") {
    go({ ...without(TEXT_FIELDS), ...text, generate: byId("generate").value });
  }
}

// If the last message never got its reply, the new one takes its place.
function chatWith(typed) {
  const earlier = wantedMessages() ?? [];
  const isAnswered = earlier.length > 0 && original?.key === JSON.stringify(wantedText());
  const reply = { role: "assistant", content: original?.tokens.map((line) => line.token.text).join("") };
  return [...(isAnswered ? [...earlier, reply] : earlier.slice(0, -1)), { role: "user", content: typed }];
}

// A reply needs more room than a continuation, unless the user has chosen a length.
function onModeChange() {
  const count = byId("generate");
  if ([count.defaultValue, TOKENS_IN_A_REPLY].includes(count.value)) {
    count.value = byId("is-chat").checked ? TOKENS_IN_A_REPLY : count.defaultValue;
  }
}

function onPromptKey(event) {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    byId("ask-form").requestSubmit();
  }
}

// After a reload or the Back button. Text that was typed and not yet asked is never replaced.
function fillAskForm() {
  const address = addressFields();
  const box = byId("prompt");
  if (box.value === "" || box.value === JSON.parse(original?.key ?? "{}").prompt) {
    box.value = address.get("prompt") ?? "";
  }
  if (address.has("prompt") || address.has("messages")) {
    byId("is-chat").checked = address.has("messages");
    byId("generate").value = wantedText()?.generate ?? 0;
  }
}

function renderText() {
  const text = wantedText();
  const edits = wantedEdits();
  drawChat();
  put("origin", addressFields().get("origin") ?? "");
  if (JSON.stringify([text, edits]) === shownKey) {
    readAddress();
    onPicked();
    return;
  }

  stopAllTasks();
  shownKey = null;
  const isNewText = original?.key !== JSON.stringify(text);
  if (isNewText) {
    byId("explorer").hidden = true;
    byId("reply").hidden = true;
  }
  if (text !== null) {
    startTask("text", isNewText ? "answering" : "running the edited model", (signal) => showText(text, edits, signal));
  }
}

async function showText(text, edits, signal) {
  if (original?.key !== JSON.stringify(text)) {
    original = await answerTo(text, signal);
  }
  drawReply();
  drawEdits(edits);

  let explained = original;
  if (edits.length) {
    const continuation = original.tokens.map((line) => line.token.token_id);
    explained = await call("explain", { prompt: text.prompt, continuation, edits }, signal);
  }
  shownKey = JSON.stringify([text, edits]);
  byId("explorer").hidden = false;
  showTrace(explained.explorer, original.decisions.length - 1 - original.tokens.length);
  offerKeeping();
  onPicked();
  if (edits.length && text.generate) {
    await streamInto("after", { ...text, edits }, signal);
  }
}

async function answerTo(text, signal) {
  byId("reply").hidden = false;
  const answer = await streamInto("reply", text, signal);
  if (byId("prompt").value === wantedMessages()?.at(-1).content) {
    byId("prompt").value = "";
  }
  return { ...answer, key: JSON.stringify(text) };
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
  return html("span", { class: line.token.route ?? "" }, line.shown);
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

byId("is-chat").addEventListener("change", onModeChange);
byId("ask-form").addEventListener("submit", onAsk);
byId("prompt").addEventListener("keydown", onPromptKey);
byId("new-chat").addEventListener("click", () => go(without(TEXT_FIELDS)));
