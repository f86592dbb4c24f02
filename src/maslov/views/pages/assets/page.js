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

// In a frame, following a link within the page would load the notebook itself into the frame.
function scrollInsteadOfFollowing(event) {
  event.preventDefault();
  const target = event.currentTarget.getAttribute("href");
  document.querySelector(target).scrollIntoView();
}

document.documentElement.style.colorScheme = recall("theme");
document.getElementById("theme").addEventListener("click", switchTheme);
if (window.frameElement) {
  new ResizeObserver(fitFrameToPage).observe(document.body);
}
if (isFramed) {
  for (const link of document.querySelectorAll("nav a")) {
    link.addEventListener("click", scrollInsteadOfFollowing);
  }
}
