// Elements are built from nodes and never from markup, so a token's text stays text.

const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS(byId("section").namespaceURI, tag), attributes, children);
const put = (id, ...children) => byId(id).replaceChildren(...children);

const token = (text, kind = "") => html("bdi", { class: `token ${kind}`, dir: "ltr" }, text);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(2)}`;

// A header that starts with > marks a column of numbers.
function table(id, header, rows) {
  const kind = (column) => ({ class: header[column].startsWith(">") ? "number" : "" });
  const line = (tag, cells) => html("tr", {}, ...cells.map((cell, column) => html(tag, kind(column), cell)));
  put(id, line("th", header.map((name) => name.replace(">", ""))), ...rows.map((row) => line("td", row)));
}

// From one share of a track's length to another.
function bar(from, to, kind = "") {
  return html("i", { class: kind, style: `left: ${100 * Math.min(from, to)}%; width: ${100 * Math.abs(to - from)}%` });
}

const track = (...bars) => html("span", { class: "track" }, ...bars);
