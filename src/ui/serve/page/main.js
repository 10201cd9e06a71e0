// The page around the runs: the task box, stopping, the session and the token.

import { Unauthorized, keepToken, request, run, takeTokenFromLink } from "./client.js";
import { byId } from "./dom.js";
import { RunView } from "./run.js";

const task = byId("task", HTMLTextAreaElement);
const composer = byId("composer", HTMLFormElement);
const unlock = byId("unlock", HTMLFormElement);
const send = byId("send", HTMLButtonElement);
const stop = byId("stop", HTMLButtonElement);
const fresh = byId("new", HTMLButtonElement);
const runs = byId("runs", HTMLElement);
const status = byId("status", HTMLElement);

/** @type {string | undefined} */
let session;
let running = false;

/** @param {string} words For the status line, which a screen reader speaks. */
function showState(words) {
  status.textContent = words;
  send.hidden = running;
  stop.hidden = !running;
  fresh.hidden = running || !runs.hasChildNodes();
  byId("welcome", HTMLElement).hidden = runs.hasChildNodes();
  task.placeholder = session ? "Ask a follow-up" : "Describe a task";
}

/** @param {unknown} error */
function explain(error) {
  if (error instanceof Unauthorized) {
    unlock.hidden = false;
    byId("token", HTMLInputElement).focus();
  }
  if (error instanceof TypeError) return "The server cannot be reached. Is `agent serve` still running?";
  return error instanceof Error ? error.message : String(error);
}

async function connect() {
  takeTokenFromLink();
  try {
    const { model, cwd } = await (await request("")).json();
    byId("about", HTMLElement).textContent = `${model} · ${cwd}`;
    unlock.hidden = true;
    task.focus();
    showState("");
  } catch (error) {
    showState(explain(error));
  }
}

/** @param {string} text */
async function carryOut(text) {
  const view = new RunView(text, async (id, answer, words) => {
    await request("/answer", { session, id, answer, text: words });
    // The next request may have come already.
    if (view.node.querySelectorAll(".approval").length > 1) return;
    if (running) showState("Working…");
    task.focus();
  });
  runs.append(view.node);
  running = following = true;
  showState("Working…");
  let [started, outcome] = [false, "The run did not finish."];
  try {
    for await (const event of run(text, session)) {
      started = true;
      if ("session" in event.data) session = event.data.session;
      if (event.name === "approval") showState("Waiting for your answer.");
      if (event.name === "done") outcome = "Done.";
      view.show(event);
    }
    if (!view.ended) throw new Error("The connection ended before the run did.");
  } catch (error) {
    view.show({ name: "error", data: { message: explain(error) } });
    if (!started) task.value ||= text;
  }
  running = false;
  if (document.activeElement === stop) task.focus();
  showState(outcome);
}

composer.addEventListener("submit", (event) => {
  event.preventDefault();
  const text = task.value.trim();
  if (running || !text) return;
  task.value = "";
  task.focus();
  carryOut(text);
});

task.addEventListener("keydown", (event) => {
  // While an input method composes, Enter picks a candidate.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  composer.requestSubmit();
});

stop.addEventListener("click", () => {
  request("/cancel", { session }).catch((error) => running && showState(explain(error)));
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && running && !event.isComposing) stop.click();
});

fresh.addEventListener("click", () => {
  session = undefined;
  runs.replaceChildren();
  showState("");
  task.focus();
});

byId("examples", HTMLElement).addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  task.value = target.textContent ?? "";
  task.focus();
});

unlock.addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(byId("token", HTMLInputElement).value);
  connect();
});

// The view follows a run's end until the reader scrolls up.
let following = true;
let lastTop = 0;
addEventListener("scroll", () => {
  const atEnd = scrollY + innerHeight >= document.documentElement.scrollHeight - 40;
  following = atEnd || (following && scrollY >= lastTop);
  lastTop = scrollY;
});
new MutationObserver(() => {
  if (following) requestAnimationFrame(() => scrollTo(0, document.documentElement.scrollHeight));
}).observe(runs, { childList: true, subtree: true });

addEventListener("hashchange", connect);
connect();
