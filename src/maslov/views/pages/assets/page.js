const root = document.documentElement;
const framed = window.self !== window.top;

document.getElementById("theme").addEventListener("click", () => {
  const dark = root.style.colorScheme ? root.style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.style.colorScheme = dark ? "light" : "dark";
});

// In a notebook the frame grows to fit, and a link within the page must not load the notebook into it.
if (window.frameElement) {
  new ResizeObserver(() => (frameElement.style.height = `${document.body.offsetHeight + 2}px`)).observe(document.body);
}
for (const link of framed ? document.querySelectorAll("nav a") : []) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    document.querySelector(link.getAttribute("href")).scrollIntoView();
  });
}
