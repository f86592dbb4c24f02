// Requests to the server, and the notice that says when it is busy, has refused, or is gone.

const PATIENCE_MILLISECONDS = 700; // after which the page says that it is waiting
const GONE =
  "The server does not answer. Start maslov serve again and open its address; this page keeps what you typed.";

const BAD_REQUEST = 400;

class Refusal extends Error {
  isFinal = false; // whether the same request would only be refused again
}

let serverToken = new URLSearchParams(location.search).get("token");
const tasks = new Map(); // by name, those that are running: each has a label and a controller
let fault = null; // the last task that failed: its name, its message, and how to try it again
let noticeTimer = null;

// Gives the response's last line. A stream's earlier lines go to `onLine`.
async function call(path, body, signal, onLine) {
  let last = null;
  let status = null;
  try {
    await followRestart();
    const headers = { Authorization: `Bearer ${serverToken}`, "Content-Type": "application/json" };
    const response = await fetch(`/api/${path}`, { method: "POST", headers, body: JSON.stringify(body), signal });
    status = response.status;
    for await (const line of linesOf(response)) {
      signal.throwIfAborted();
      last = JSON.parse(line);
      onLine?.(last);
    }
  } catch (error) {
    throw error instanceof TypeError ? new Refusal(GONE) : error;
  }
  signal.throwIfAborted();
  if (last === null || last.error) {
    const refusal = new Refusal(last ? `${capitalised(last.error)}.` : GONE);
    refusal.isFinal = status === BAD_REQUEST;
    throw refusal;
  }
  return last;
}

// After a restart, another tab is given the new token. If the model or the store is new too, nothing here still holds.
async function followRestart() {
  const latest = recall("token");
  if (latest && latest !== serverToken) {
    const response = await fetch("/api/status", { headers: { Authorization: `Bearer ${latest}` } });
    if (response.ok && (await response.json()).setup !== about.setup) {
      location.reload();
      throw new DOMException("The page is being loaded again.", "AbortError");
    }
    serverToken = response.ok ? latest : serverToken;
  }
}

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (unfinished + piece.value).split("\n");
    unfinished = lines.pop();
    yield* lines;
  }
}

// A task takes the place of any other of its name. Dropping that one's request makes the server cancel its work.
async function startTask(name, label, work) {
  stopTask(name);
  stopTask("stopped");
  const task = { label, controller: new AbortController() };
  tasks.set(name, task);
  noticeTimer ??= setTimeout(drawNotice, PATIENCE_MILLISECONDS);
  try {
    await work(task.controller.signal);
  } catch (error) {
    if (error instanceof Refusal) {
      fault = { name, message: error.message, retry: error.isFinal ? null : () => startTask(name, label, work) };
    } else if (error.name !== "AbortError") {
      throw error;
    }
  } finally {
    if (tasks.get(name) === task) {
      tasks.delete(name);
    }
    settleNotice();
  }
}

function stopTask(name) {
  tasks.get(name)?.controller.abort();
  tasks.delete(name);
  if (fault?.name === name) {
    fault = null;
  }
  settleNotice();
}

function stopAllTasks() {
  [...tasks.keys()].forEach(stopTask);
  fault = null;
  settleNotice();
}

// The button stops the work, or closes the notice of a fault. Work that was stopped can be taken up again.
function onStop() {
  if (fault) {
    fault = null;
  } else {
    clearTimeout(settling);
    stopAllTasks();
    fault = { name: "stopped", message: "Stopped. Whatever is pale is unfinished or out of date.", retry: render };
  }
  drawNotice();
}

// A notice of waiting appears only after a while, but changes and goes at once.
function settleNotice() {
  if (tasks.size === 0) {
    clearTimeout(noticeTimer);
    noticeTimer = null;
  }
  if (fault || !byId("notice").hidden) {
    drawNotice();
  }
}

function drawNotice() {
  const [oldest] = tasks.values();
  byId("notice").hidden = !fault && !oldest;
  byId("notice").classList.toggle("fault", fault !== null);
  byId("retry").hidden = !fault?.retry;
  put("stop", fault ? "Close" : "Stop");
  put("notice-text", fault ? fault.message : `The server is busy: ${oldest?.label}…`);
}

remember("token", serverToken);
byId("retry").addEventListener("click", () => fault.retry());
byId("stop").addEventListener("click", onStop);
