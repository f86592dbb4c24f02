// The form in which a prompt or a message is typed.

const TOKENS_IN_A_REPLY = "64";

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
  const hasReply = earlier.length > 0 && isAnswered(wantedText());
  const reply = { role: "assistant", content: original?.tokens.map((line) => line.token.text).join("") };
  return [...(hasReply ? [...earlier, reply] : earlier.slice(0, -1)), { role: "user", content: typed }];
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
  if (box.value === "" || box.value === original?.text.prompt) {
    box.value = address.get("prompt") ?? "";
  }
  if (address.has("prompt") || address.has("messages")) {
    byId("is-chat").checked = address.has("messages");
    byId("generate").value = wantedText()?.generate ?? 0;
  }
}

byId("is-chat").addEventListener("change", onModeChange);
byId("ask-form").addEventListener("submit", onAsk);
byId("prompt").addEventListener("keydown", onPromptKey);
byId("new-chat").addEventListener("click", () => go(without(TEXT_FIELDS)));
