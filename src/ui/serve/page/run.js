// Draws one run from its events: the task, the checklist, the trace, the steps and the answer.

import { approvalCard } from "./approval.js";
import { duration, element, mark } from "./dom.js";
import { markdown } from "./markdown.js";
import { StepCard } from "./step.js";

/** @typedef {import("./client.js").Events} Events */

const REDRAW_MS = 50;

export class RunView {
  #plan = element("section", "card plan");
  #trace = element("section", "card trace");
  #steps = element("div", "steps");
  #progress = element("p", "note");
  #answer = element("div", "markdown answer");
  /** @type {Map<string, StepCard>} The calls that still run. */
  #cards = new Map();
  /** @type {Map<string, { title: string, status: string, detail?: string }>} */
  #tasks = new Map();
  /** @type {string[]} Text that is the answer unless a call follows it. */
  #tokens = [];
  /** @type {{ text: string, node: HTMLElement } | undefined} The latest text set aside. */
  #aside;
  #redrawDue = false;
  #decide;
  ended = false;

  /**
   * @param {string} task
   * @param {(id: string, answer: string, text: string) => Promise<unknown>} decide
   */
  constructor(task, decide) {
    this.#decide = decide;
    const parts = [this.#plan, this.#trace, this.#steps, this.#progress, this.#answer];
    this.node = element("article", "run", element("h2", "task", task), ...parts);
  }

  /** @param {import("./client.js").RunEvent} event */
  show({ name, data }) {
    switch (name) {
      case "token":
        this.#tokens.push(data.token);
        return this.#redrawSoon();
      case "retry":
        this.#tokens.length = Math.max(0, this.#tokens.length - data.withdrawn);
        this.#redrawSoon();
        return this.#note(`Trying again (${data.attempt} of ${data.maxAttempts}): ${data.message}`, "warning");
      case "tool_call": {
        const card = new StepCard(data, data.agent ? "" : this.#takeText());
        this.#cards.set(key(data), card);
        return this.#steps.append(card.node);
      }
      case "tool_update":
        return this.#cards.get(key(data))?.update(data.result);
      case "tool_result":
        this.#cards.get(key(data))?.finish(data);
        return void this.#cards.delete(key(data));
      case "approval":
        return this.#ask(data);
      case "plan":
        return data.agent ? undefined : checklist(this.#plan, "Plan", data.steps);
      case "task_start":
        this.#tasks.set(data.taskId, { title: `${data.name}: ${data.title}`, status: "running" });
        return checklist(this.#trace, "Trace", [...this.#tasks.values()]);
      case "task_end":
        return this.#endTask(data);
      case "progress":
        this.#progress.textContent =
          data.done < data.total ? `${data.label} ${Math.floor((100 * data.done) / data.total)}%` : "";
        return;
      case "compaction":
        return this.#note(data.errorMessage ?? `Compacted ${data.tokensBefore} tokens to ${data.tokensAfter}.`);
      case "notice":
        return this.#note(data.message, data.severity);
      case "done":
        // A plan answers with its last step's text, which need not be shown twice.
        if (this.#aside?.text === data.answer.trim()) this.#aside.node.remove();
        this.#tokens = [data.answer];
        return this.#end(element("p", "usage", spent(data.usage)));
      case "error":
        return this.#end(
          data.outcome === "interrupted" ? element("p", "note", "Stopped.") : element("p", "card error", data.message),
        );
    }
  }

  /** @param {Events["approval"]} request */
  #ask(request) {
    const card = approvalCard(request, (answer, text) => this.#decide(request.id, answer, text), this.#note);
    // Below what the model said, which waits for the card of the call.
    this.node.append(card);
    // The card and not a button, so that a key meant for the task box approves nothing.
    card.focus();
  }

  /** @param {Events["task_end"]} task */
  #endTask({ taskId, name, status, attempts, durationMs, usage, errorMessage }) {
    this.#setTextAside();
    const detail = [duration(durationMs), attempts > 1 && `${attempts} tries`, spent(usage)];
    const title = this.#tasks.get(taskId)?.title ?? name;
    this.#tasks.set(taskId, { title, status, detail: detail.filter(Boolean).join(" · ") });
    checklist(this.#trace, "Trace", [...this.#tasks.values()]);
    if (errorMessage) this.#note(`${name}: ${errorMessage}`, "warning");
  }

  /** @param {HTMLElement} closing */
  #end(closing) {
    this.ended = true;
    this.#redraw();
    this.#progress.textContent = "";
    for (const card of this.#cards.values()) {
      card.finish({ result: "The run ended before this step did.", isError: true, durationMs: 0, images: [] });
    }
    this.node.querySelectorAll(".approval").forEach((card) => card.remove());
    this.node.querySelectorAll("li[data-status=running]").forEach((row) => {
      row.setAttribute("data-status", "pending");
      row.querySelector(".state")?.replaceChildren("unfinished");
    });
    this.node.append(closing);
  }

  /** @type {(text: string, severity?: string) => void} */
  #note = (text, severity = "") => this.#steps.append(element("p", `note ${severity}`, text));

  #takeText() {
    const text = this.#tokens.splice(0).join("");
    this.#redraw();
    return text;
  }

  /** Text at the end of a plan's step is not the final answer. */
  #setTextAside() {
    const text = this.#takeText();
    if (!text.trim()) return;
    this.#aside = { text: text.trim(), node: element("div", "card markdown", ...markdown(text)) };
    this.#steps.append(this.#aside.node);
  }

  #redrawSoon() {
    if (this.#redrawDue) return;
    this.#redrawDue = true;
    setTimeout(() => this.#redrawDue && this.#redraw(), REDRAW_MS);
  }

  #redraw() {
    this.#redrawDue = false;
    this.#answer.replaceChildren(...markdown(this.#tokens.join("")));
  }
}

/**
 * Two agents may give their calls the same id.
 * @param {{ agentTask?: string, toolCallId: string }} call
 */
function key(call) {
  return `${call.agentTask ?? ""} ${call.toolCallId}`;
}

/**
 * @param {HTMLElement} card
 * @param {string} heading
 * @param {{ title: string, status: string, detail?: string }[]} items
 */
function checklist(card, heading, items) {
  const rows = items.map(({ title, status, detail }) => {
    const state = element("span", "state", detail ? `${status} · ${detail}` : status);
    const row = element("li", "", mark(), element("span", "", title), state);
    row.dataset.status = status;
    return row;
  });
  card.replaceChildren(element("h3", "", heading), element("ol", "checklist", ...rows));
}

/** @param {import("./client.js").Usage} usage */
function spent({ totalTokens, cost }) {
  const parts = [totalTokens && `${totalTokens.toLocaleString()} tokens`, cost.total && `$${cost.total.toFixed(4)}`];
  return parts.filter(Boolean).join(" · ");
}
