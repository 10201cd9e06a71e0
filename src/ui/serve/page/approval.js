// The card that asks the person: about a call, a plan or a question of the model's.

import { element } from "./dom.js";

/**
 * @typedef {import("./client.js").Approval} Approval
 * @typedef {"approve" | "always" | "reject" | "reply"} Choice
 */

const OUTCOMES = { approve: "Approved", always: "Always allowed", reject: "Rejected", reply: "Answered" };
const MAX_DIFF_LINES = 5000;

/**
 * @param {Approval} request
 * @param {(answer: Choice, text: string) => Promise<unknown>} send
 * @param {(outcome: string) => void} record Notes the answer once the card has gone.
 */
export function approvalCard(request, send, record) {
  const isQuestion = request.toolName === "ask_user";
  const words = element("input");
  words.placeholder = words.ariaLabel = isQuestion ? "Your answer" : "Why not? (optional)";
  const choices = element("div", "choices");
  const problem = element("p", "note warning");
  problem.hidden = true;
  const card = element("section", "card approval", ...subject(request), choices, problem);
  card.ariaLabel = "Waiting for you";
  card.tabIndex = -1;

  /** @type {(label: string, style: string, answer: Choice, text?: string) => HTMLButtonElement} */
  const button = (label, style, answer, text) => {
    const node = element("button", style, label);
    node.addEventListener("click", async () => {
      const said = text ?? words.value;
      choices.inert = true;
      try {
        await send(answer, said);
        const what = request.toolName === "submit_plan" ? "the plan" : request.toolName;
        card.remove();
        record(`${OUTCOMES[answer]}: ${isQuestion ? said : what}`);
      } catch (error) {
        choices.inert = problem.hidden = false;
        problem.textContent = String(error);
      }
    });
    return node;
  };

  const withWords = isQuestion ? button("Answer", "primary", "reply") : button("Reject", "danger", "reject");
  if (isQuestion) {
    choices.append(...(request.args.options ?? []).map((option) => button(option, "", "reply", option)));
  } else {
    choices.append(button("Approve", "primary", "approve"));
    if (request.always.length) choices.append(button(`Always allow ${request.always.join(", ")}`, "", "always"));
  }
  choices.append(...(isQuestion ? [words, withWords] : [withWords, words]));
  words.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.isComposing && words.value.trim()) withWords.click();
  });
  return card;
}

/**
 * @param {Approval} request
 * @returns {HTMLElement[]}
 */
function subject({ toolName, args, reason, diff, agent }) {
  if (toolName === "ask_user") return [element("h3", "", args.question ?? "")];
  if (toolName === "submit_plan") {
    const steps = (args.steps ?? []).map((step) => element("li", "", step));
    return [element("h3", "", "Carry out this plan?"), element("ol", "", ...steps)];
  }
  const shown = diff ? diff.split(/(?<=\n)/).slice(0, MAX_DIFF_LINES).map(diffLine) : [JSON.stringify(args, null, 2)];
  const left = (diff?.split(/(?<=\n)/).length ?? 0) - MAX_DIFF_LINES;
  return [
    element("h3", "", `Allow ${toolName}${agent ? ` for ${agent}` : ""}?`),
    element("p", "note", `Reason: ${reason}`),
    element("pre", "", ...shown, left > 0 ? `… and ${left} more lines` : ""),
  ];
}

/** @param {string} line */
function diffLine(line) {
  return element("span", { "+": "added", "-": "removed" }[line[0]] ?? "", line);
}
