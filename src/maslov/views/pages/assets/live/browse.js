// Browsing a survey, an audit or a comparison: from a bar to its tokens, and from a token to its explanation.

const ROWS_ON_A_PAGE = 25; // as in requests.py
const FILTER_FIELDS = ["bins", "token", "document", "offset"];
const ROUTES = ["retrieved", "selected", "composed"];

let rowsPython = null; // that finds the rows which are shown, once they are those that the address asks for

function wantedCollection() {
  const name = addressFields().get("collection") ?? about.collections[0]?.name;
  return about.collections.find((collection) => collection.name === name) ?? { name, figures: [] };
}

function wantedRows() {
  const address = addressFields();
  return {
    collection: wantedCollection().name ?? "",
    bins: jsonField("bins", (bins) => Object.values(bins).every(Array.isArray)) ?? {},
    token: address.get("token") ?? "",
    document: address.get("document") ?? "",
    sort: address.get("sort") ?? "",
    offset: Number(address.get("offset")) || 0,
  };
}

function renderRows() {
  const request = wantedRows();
  const collection = wantedCollection();
  fillFilters(request, collection);
  rowsPython = null;
  setStale(["rows", "rows-heading"], true);
  startTask("rows", "finding the rows", async (signal) => {
    const found = await call("rows", request, signal);
    const models = collection.model_b ? `${collection.model} (A) and ${collection.model_b} (B)` : collection.model;
    const what = `: the ${collection.kind} of ${models}, with ${collection.n.toLocaleString("en")} decisions. `;
    put("collection-about", html("b", {}, collection.name), what, collection.caveat);
    put("to-rows", `See ${found.n.toLocaleString("en")} rows ↓`);
    drawCharts(found.charts, request.bins);
    drawRows(found, request, collection);
    put("filters-used", filtersSentence(request));
    setStale(["rows", "rows-heading"], false);
    rowsPython = found.python;
    offerKeeping();
  });
}

// A saved page has no form, so it needs these in words.
function filtersSentence(request) {
  const order = request.sort.startsWith("-") ? `the highest ${request.sort.slice(1)}` : `the lowest ${request.sort}`;
  const sentences = [
    request.token && `The model's token is "${request.token}".`,
    request.document && `The document's name holds "${request.document}".`,
    request.sort && `Rows with ${order} come first.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

function fillFilters(request, collection) {
  const option = (value, label) => html("option", { value }, label);
  const orders = collection.figures.flatMap((name) => [
    option(`-${name}`, `highest ${name}`),
    option(name, `lowest ${name}`),
  ]);
  put("collection", ...about.collections.map(({ name }) => option(name, name)));
  put("sort", option("", "in reading order"), ...orders);
  byId("collection").value = request.collection;
  byId("sort").value = request.sort;
  byId("token-filter").value = request.token;
  byId("document-filter").value = request.document;
}

// The buttons are made anew, so the keyboard's focus is put back on the one for the same bin.
function drawCharts(charts, chosenBins) {
  const focused = document.activeElement.dataset.bin;
  const hasRows = (chart) => chart.column in chosenBins || sum(chart.counts) > 0;
  put("charts", ...charts.filter(hasRows).map((chart) => chartElement(chart, chosenBins[chart.column] ?? [])));
  [...byId("charts").querySelectorAll("button")].find((bin) => bin.dataset.bin === focused)?.focus();
}

function chartElement(chart, chosen) {
  const most = Math.max(1, ...chart.counts);
  const bins = chart.labels.map((label, place) => {
    const count = chart.counts[place];
    const attributes = { type: "button", class: "bin", "aria-pressed": chosen.includes(label) };
    const figure = html("span", { class: "number" }, count.toLocaleString("en"));
    const bin = html(
      "button",
      attributes,
      html("span", {}, label),
      count ? track(bar(0, count / most)) : track(),
      figure,
    );
    bin.dataset.bin = `${chart.column} ${label}`;
    if (ROUTES.includes(label)) {
      bin.style.setProperty("--bar", `var(--${label})`);
    }
    bin.addEventListener("click", () => toggleBin(chart.column, label));
    return bin;
  });
  return html("div", { role: "group", "aria-label": chart.title }, html("h3", {}, chart.title), ...bins);
}

function toggleBin(column, label) {
  const { bins } = wantedRows();
  const chosen = bins[column] ?? [];
  bins[column] = chosen.includes(label) ? chosen.filter((other) => other !== label) : [...chosen, label];
  const kept = Object.entries(bins).filter(([, labels]) => labels.length);
  go({ bins: kept.length ? JSON.stringify(Object.fromEntries(kept)) : null, offset: null });
}

function drawRows(found, request, collection) {
  const last = request.offset + found.rows.length;
  const shown = `${request.offset + 1} to ${last} of ${found.n.toLocaleString("en")} decisions`;
  put("rows-heading", found.rows.length ? shown : "No decision passes these filters");
  put("rows", ...found.rows.map((row) => rowElement(row, collection)));
  byId("earlier-rows").disabled = request.offset === 0;
  byId("later-rows").disabled = last >= found.n;
}

// The decision is made at the upright line, and the paler text after it is what the document really has.
function rowElement(row, collection) {
  const inOneLine = (text) => text.replaceAll("\n", "↵");
  const following = html("span", { class: "following" }, inOneLine(row.after));
  const context = html("span", { class: "context", dir: "auto" }, inOneLine(row.before), following);

  const picks = row.tokens.map((text, place) => html("span", {}, `${collection.tokens[place]} `, token(text)));
  const route = row.route ? [routeElement(row.route)] : [];
  const figures = row.figures.map((value, place) =>
    html("span", {}, `${collection.figures[place]} ${figureText(value)}`),
  );
  const place = `${row.name}, position ${row.position.toLocaleString("en")}`;
  const facts = html("span", { class: "facts" }, ...picks, ...route, ...figures, html("bdi", { class: "dim" }, place));

  const button = html("button", { type: "button", class: "row" }, context, facts);
  button.disabled = row.ids === null;
  const origin = `From ${collection.name}: ${place}. Below, that is position ${row.at} of what the model read. ${collection.caveat}`;
  const text = { ...without(TEXT_FIELDS), ids: row.ids?.join(), at: row.at, origin };
  button.addEventListener("click", () => {
    go({ ...text, edits: null, view: null });
    fillAskForm();
    window.scrollTo(0, 0);
  });
  return button;
}

function figureText(value) {
  return value === null ? "none" : Number(value.toPrecision(3));
}

function onFilter(event) {
  event.preventDefault();
  const typed = { token: byId("token-filter").value, document: byId("document-filter").value };
  go({ ...typed, sort: byId("sort").value, offset: null });
}

function turnPage(pages) {
  go({ offset: Math.max(0, wantedRows().offset + pages * ROWS_ON_A_PAGE) || null });
}

byId("filters").addEventListener("submit", onFilter);
byId("sort").addEventListener("change", onFilter);
byId("collection").addEventListener("change", (event) => {
  go({ ...without(FILTER_FIELDS), sort: null, collection: event.target.value });
});
byId("to-rows").addEventListener("click", () => byId("rows-heading").scrollIntoView());
byId("clear-filters").addEventListener("click", () => go(without(FILTER_FIELDS)));
byId("earlier-rows").addEventListener("click", () => turnPage(-1));
byId("later-rows").addEventListener("click", () => turnPage(1));
