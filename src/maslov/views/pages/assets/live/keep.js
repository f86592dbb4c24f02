// Keeping a view: as a page that works offline, or as the Python that reproduces it.

// The page is a copy of this one, less all that needs the server. So it holds no token, and can be saved even when
// the server is gone.
function savedPage() {
  const copy = document.documentElement.cloneNode(true);
  // A page is passed around, so the view that is not shown must not go along unseen. Only the explorer needs a script.
  const unseen = isBrowsing() ? "#ask-view, script, #theme" : "#browse-view";
  for (const element of copy.querySelectorAll(`${unseen}, .live-only, .stale`)) {
    element.remove();
  }
  for (const button of copy.querySelectorAll("button:is(.source, .bin, .row)")) {
    const pressed = button.getAttribute("aria-pressed") ?? false;
    const attributes = { class: button.className, style: button.style.cssText, "aria-pressed": pressed };
    button.replaceWith(html("span", attributes, ...button.childNodes));
  }
  if (!isBrowsing()) {
    keepText(copy);
  }
  return `<!doctype html>\n${copy.outerHTML}`;
}

function keepText(copy) {
  const trace = JSON.stringify({ ...data, opening: selected });
  copy.querySelector("#data").textContent = trace.replaceAll("<", "\\u003c"); // so that no text can end the script
  copy.querySelector(`#colour [value="${colourMenu.value}"]`).setAttribute("selected", "");

  // These parts may still hold what an earlier text left in them.
  const isUnused = {
    "#ask": wantedMessages() === null && !addressFields().has("origin"),
    "#edits-card": wantedEdits().length === 0,
    "#effects-found": byId("effects-found").hidden,
  };
  for (const [part, isLeftOut] of Object.entries(isUnused)) {
    if (isLeftOut) {
      copy.querySelector(part).remove();
    }
  }
}

function onSave() {
  const address = URL.createObjectURL(new Blob([savedPage()], { type: "text/html" }));
  html("a", { href: address, download: isBrowsing() ? "rows.html" : "explorer.html" }).click();
  setTimeout(() => URL.revokeObjectURL(address));
}

function onCopy() {
  startTask("python", "writing the Python", async (signal) => {
    const request = { ...wantedText(), edits: wantedEdits(), at: selected };
    const python = isBrowsing() ? rowsPython : (await call("python", request, signal)).python;
    byId("python").value = python;
    byId("python-card").hidden = false;
    const isCopied = await navigator.clipboard.writeText(python).then(
      () => true,
      () => false,
    );
    put("python-heading", isCopied ? "This Python is now on the clipboard" : "This Python reproduces the view");
  });
}

byId("save").addEventListener("click", onSave);
byId("copy").addEventListener("click", onCopy);
byId("close-python").addEventListener("click", () => (byId("python-card").hidden = true));
