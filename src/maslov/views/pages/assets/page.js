// What every page does: switch the theme, and behave inside a notebook's frame.

const isFramed = window.self !== window.top;

function isDark() {
  const chosen = document.documentElement.style.colorScheme;
  if (chosen) {
    return chosen === "dark";
  }
  return matchMedia("(prefers-color-scheme: dark)").matches;
}

function switchTheme() {
  const theme = isDark() ? "light" : "dark";
  document.documentElement.style.colorScheme = theme;
  remember("theme", theme);
}

// A browser may refuse a page its storage. Then nothing outlasts a reload, and all else works.
function remember(name, value) {
  try {
    localStorage.setItem(`maslov-${name}`, value);
  } catch {}
}

function recall(name) {
  try {
    return localStorage.getItem(`maslov-${name}`) ?? "";
  } catch {
    return "";
  }
}

function fitFrameToPage() {
  window.frameElement.style.height = `${document.body.offsetHeight + 2}px`;
}

// A frame reads its links against the notebook's address, so following one would load the notebook into the frame.
function followWithinFrame(event) {
  const link = event.target.closest("a[href^='#']");
  if (link) {
    event.preventDefault();
    location.replace(new URL(link.getAttribute("href"), location.href));
  }
}

document.documentElement.style.colorScheme = recall("theme");
document.getElementById("theme").addEventListener("click", switchTheme);
if (window.frameElement) {
  document.body.classList.add("in-fitted-frame");
  new ResizeObserver(fitFrameToPage).observe(document.body);
}
if (isFramed) {
  document.addEventListener("click", followWithinFrame);
}
