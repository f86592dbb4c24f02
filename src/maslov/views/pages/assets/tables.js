// Tables on every page: one that is too wide is stacked, and a map of heads can be read by touch and by keyboard.

const MAP_MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

// All are measured before any is changed, so that the page is laid out only once.
function stackWideTables() {
  const tables = [...document.querySelectorAll(".flow table:not(.map)")];
  for (const table of tables) {
    table.classList.remove("stacked");
  }
  const tooWide = tables.filter((table) => table.parentElement.scrollWidth > table.parentElement.clientWidth);
  tooWide.forEach(stack);
}

function stack(table) {
  const names = Array.from(table.querySelectorAll("th"), (heading) => heading.textContent);
  for (const cell of table.querySelectorAll("td")) {
    cell.dataset.column = names[cell.cellIndex] ?? "";
    cell.classList.toggle("empty", cell.textContent === "");
  }
  table.classList.add("stacked");
}

// A cell's title has its head's name and value.
function chooseCell(cell) {
  const map = cell.closest(".map");
  map.querySelector(".chosen")?.classList.remove("chosen");
  cell.classList.add("chosen");
  map.parentElement.nextElementSibling.textContent = cell.title;
  cell.dispatchEvent(new Event("chosen", { bubbles: true }));
}

function onMapClick(event) {
  const cell = event.target.closest(".map td");
  if (cell) {
    chooseCell(cell);
  }
}

function onMapKey(event) {
  const map = event.target;
  const move = MAP_MOVES[event.key];
  if (!move || !map.matches(".map")) {
    return;
  }
  event.preventDefault();
  const from = map.querySelector(".chosen");
  const [down, right] = move;
  const to = from
    ? map.rows[from.parentElement.rowIndex + down]?.cells[from.cellIndex + right]
    : map.querySelector("td");
  if (to?.matches("td")) {
    chooseCell(to);
    to.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
}

document.addEventListener("click", onMapClick);
document.addEventListener("keydown", onMapKey);
window.addEventListener("resize", stackWideTables);
stackWideTables();
