// The card of one tool call.

import { duration, element, mark } from "./dom.js";
import { markdown } from "./markdown.js";

export class StepCard {
  #state = element("span", "state", "running");
  #result = element("pre");
  #unfolded = element("div", "unfolded");
  /** One line of progress or of an error, seen while the card is folded. */
  #glimpse = element("p", "glimpse");

  /**
   * @param {import("./client.js").Call} call
   * @param {string} said What the model wrote before the call.
   */
  constructor(call, said) {
    const label = element("strong", "", call.agent ? `${call.agent} · ${call.label}` : call.label);
    const summary = element("summary", "", mark(), label, element("span", "gist", gist(call.args)), this.#state);
    const args = element("pre", "", JSON.stringify(call.args, null, 2));
    this.#unfolded.append(element("h4", "", "Arguments"), args, element("h4", "", "Result"), this.#result);
    this.node = element(
      "div",
      call.agent ? "card step delegated" : "card step",
      element("div", "markdown said", ...markdown(said)),
      element("details", "", summary, this.#unfolded),
      this.#glimpse,
    );
    this.node.dataset.status = "running";
  }

  /** @param {string} soFar */
  update(soFar) {
    this.#result.textContent = soFar;
    this.#glimpse.textContent = soFar.trimEnd().split("\n").at(-1) ?? "";
  }

  /** @param {Omit<import("./client.js").Result, "toolCallId">} end */
  finish({ result, isError, durationMs, images }) {
    this.node.dataset.status = isError ? "failed" : "done";
    this.#state.textContent = `${this.node.dataset.status} · ${duration(durationMs)}`;
    this.#result.textContent = result;
    this.#glimpse.textContent = isError ? result.trim().split("\n")[0] : "";
    for (const { mimeType, data } of images) {
      const source = { src: `data:${mimeType};base64,${data}`, alt: "An image in the result" };
      this.#unfolded.append(Object.assign(element("img"), source));
    }
  }
}

/**
 * The plain arguments on one line, enough to tell calls apart.
 * @param {unknown} args
 */
function gist(args) {
  const plain = Object.values(args ?? {}).filter((value) => ["string", "number"].includes(typeof value));
  return plain.map((value) => String(value).slice(0, 200)).join(" · ");
}
