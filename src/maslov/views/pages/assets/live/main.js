// Makes the page match its address.

function isBrowsing() {
  return addressFields().get("view") === "browse";
}

function render() {
  byId("ask-view").hidden = isBrowsing();
  byId("browse-view").hidden = !isBrowsing();
  byId("python-card").hidden = true;
  byId("to-ask")?.setAttribute("aria-pressed", !isBrowsing());
  byId("to-browse")?.setAttribute("aria-pressed", isBrowsing());
  if (isBrowsing()) {
    stopDepth();
    renderRows();
  } else {
    renderText();
  }
  offerKeeping();
}

// There is nothing to keep until a view is whole.
function offerKeeping() {
  const isEmpty = isBrowsing() ? rowsPython === null : finishedView === null;
  byId("save").disabled = isEmpty;
  byId("copy").disabled = isEmpty;
}

function onAddressChange() {
  fillAskForm();
  render();
}

window.addEventListener("popstate", onAddressChange);
byId("to-ask")?.addEventListener("click", () => go({ view: null }));
byId("to-browse")?.addEventListener("click", () => go({ view: "browse" }));

byId("explorer").hidden = true;
if (location.hash === "" && about.collections.length) {
  history.replaceState(null, "", "#view=browse");
}
onAddressChange();
if (wantedText() === null) {
  byId("prompt").focus();
}
