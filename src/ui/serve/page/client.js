// The server's routes and events, and the token that opens them.

/**
 * @typedef {{ agent?: string, agentTask?: string }} Source
 * @typedef {{ totalTokens: number, cost: { total: number } }} Usage
 * @typedef {Source & { step: number, toolCallId: string, label: string, args: unknown }} Call
 * @typedef {Source & { toolCallId: string, result: string }} Update
 * @typedef {{ data: string, mimeType: string }} Picture
 * @typedef {Update & { isError: boolean, durationMs: number, images: Picture[] }} Result
 * @typedef {{ question?: string, options?: string[], steps?: string[], command?: string }} Asked
 * @typedef {Source & { id: string, toolName: string, args: Asked, reason: string,
 *   diff: string | null, always: string[] }} Approval
 * @typedef {{ name: string, status: string, attempts: number, durationMs: number, usage: Usage }} Report
 * @typedef {{
 *   start: { session: string },
 *   token: { token: string },
 *   tool_call: Call,
 *   tool_update: Update,
 *   tool_result: Result,
 *   approval: Approval,
 *   plan: Source & { steps: { title: string, status: string }[] },
 *   task_start: { taskId: string, name: string, title: string },
 *   task_end: Report & { taskId: string, errorMessage?: string },
 *   retry: { attempt: number, maxAttempts: number, message: string, withdrawn: number },
 *   progress: { label: string, done: number, total: number },
 *   compaction: { tokensBefore: number, tokensAfter: number, errorMessage?: string },
 *   notice: { severity: string, message: string },
 *   done: { answer: string, usage: Usage, session: string },
 *   error: { message: string, outcome?: string, session?: string },
 * }} Events
 * @typedef {{ [Name in keyof Events]: { name: Name, data: Events[Name] } }[keyof Events]} RunEvent
 */

export class Unauthorized extends Error {}

/** @param {string} token */
export function keepToken(token) {
  sessionStorage.setItem("token", token);
}

/** Moves a token out of the address, so that it stays out of bookmarks. */
export function takeTokenFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  keepToken(token);
  history.replaceState(null, "", location.pathname);
}

/**
 * @param {string} route The part after `/api/agent`.
 * @param {object} [body] With one, the request is a POST.
 */
export async function request(route, body) {
  const token = (sessionStorage.getItem("token") ?? "").replace(/[^!-~]/g, "");
  const response = await fetch(`/api/agent${route}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
  });
  if (response.status === 401) throw new Unauthorized("The token is missing or wrong.");
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

/**
 * `EventSource` can neither POST nor send a header, so the stream is read here.
 * @param {string} task
 * @param {string | undefined} session
 * @returns {AsyncGenerator<RunEvent>}
 */
export async function* run(task, session) {
  const { body } = await request("/run", { task, session });
  if (!body) return;
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  try {
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      const frames = (unfinished + read.value).split("\n\n");
      unfinished = frames.pop() ?? "";
      for (const frame of frames) {
        const [, name, data] = /^event: ?(\w+)\ndata: ?(.*)$/s.exec(frame) ?? [];
        if (data) yield /** @type {RunEvent} */ ({ name, data: JSON.parse(data) });
      }
    }
  } finally {
    // Hanging up cancels a run that nobody would be watching.
    reader.cancel().catch(() => {});
  }
}
