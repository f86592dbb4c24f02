// Elements are built from nodes and never from markup, so a token's text stays text.

function byId(id) {
  return document.getElementById(id);
}

// Replaces all that the element holds.
function put(id, ...children) {
  byId(id).replaceChildren(...children);
}

function html(tag, attributes, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
  const namespace = byId("section").namespaceURI;
  return filled(document.createElementNS(namespace, tag), attributes, children);
}

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

// A token is set apart, so that one in a right-to-left script does not reorder the sentence around it.
function token(text, classes = "") {
  return html("bdi", { class: `token ${classes}`, dir: "ltr" }, text);
}

// A sentence from the server, as nodes. A quotation in it is set apart for the same reason.
function sentence(text) {
  return text.split(/("[^"]*")/).map((part, place) => (place % 2 ? html("bdi", { dir: "ltr" }, part) : part));
}

// The name of a head, a neuron or a block. The live page makes it a button.
let sourceElement = (name) => name;

// Such as "a, b and c". Each item is a list of nodes.
function listed(items) {
  return items.flatMap((item, place) => {
    if (place === 0) {
      return item;
    }
    return [place === items.length - 1 ? " and " : ", ", ...item];
  });
}

function capitalised(sentence) {
  return sentence[0].toUpperCase() + sentence.slice(1);
}

function percent(share) {
  return `${(100 * share).toFixed(1)}%`;
}

function signed(value) {
  const sign = value < 0 ? "−" : "+";
  return sign + Math.abs(value).toFixed(2);
}

function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

function clamp(value, least, most) {
  return Math.min(most, Math.max(least, value));
}

// In the header, a name that starts with > marks a column of numbers.
function putTable(id, header, rows) {
  const classes = header.map((name) => (name.startsWith(">") ? "number" : ""));
  const names = header.map((name) => name.replace(">", ""));

  function line(tag, cells) {
    const elements = cells.map((cell, column) => html(tag, { class: classes[column] }, cell));
    return html("tr", {}, ...elements);
  }

  put(id, line("th", names), ...rows.map((row) => line("td", row)));
}

function track(...bars) {
  return html("span", { class: "track" }, ...bars);
}

// A bar from one share of its track's length to another.
function bar(from, to, classes = "") {
  const left = 100 * Math.min(from, to);
  const width = 100 * Math.abs(to - from);
  return html("i", { class: classes, style: `left: ${left}%; width: ${width}%` });
}
