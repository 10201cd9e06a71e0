// Uses the page as a person would. Takes the server's link and a folder for screenshots.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

const [link, screenshots] = process.argv.slice(2);
const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "chromium"));
const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
assert(executablePath, "Install chromium, or name it in CHROMIUM.");
const offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"];
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--no-first-run", ...offline] });
const page = await browser.newPage({ viewport: { width: 1100, height: 900 } });
page.setDefaultTimeout(60_000);

/** @type {string[]} */
const problems = [];
page.on("pageerror", (error) => problems.push(error.message));
page.on("console", (line) => /Content Security|Trusted/.test(line.text()) && problems.push(line.text()));

const run = page.locator(".run").last();
/** @param {string} name */
const button = (name) => page.getByRole("button", { name, exact: true });
/** @param {string} name */
const shoot = (name) => page.screenshot({ path: join(screenshots, `${name}.png`) });
const ended = () => button("Run").waitFor();

/** @param {string} task */
async function ask(task) {
  await page.getByLabel("Task").fill(task);
  await page.keyboard.press("Enter");
}

async function unlocking() {
  const [address, token] = link.split("#token=");
  await page.goto(address);
  await page.locator("#token").fill(token);
  await page.keyboard.press("Enter");
  await page.getByText("openai-compatible/test").waitFor();
  await page.evaluate(() => sessionStorage.clear());
  await page.goto("about:blank");
  await page.goto(link);
  await page.getByText("openai-compatible/test").waitFor();
  assert.equal(page.url(), address);
  await shoot("welcome");
  await page.locator("#examples button").first().click();
  assert.match(await page.getByLabel("Task").inputValue(), /project/);
}

async function aRunWithAFailedStep() {
  await ask("Find the code");
  await ended();
  const [done, failed] = ["done", "failed"].map((status) => run.locator(`.step[data-status=${status}]`));
  assert.match(await done.innerText(), /^I will read the note first\.[^]*Read[^]*done · \d/);
  assert.match(await failed.innerText(), /absent\.txt/);
  assert.doesNotMatch(await run.innerText(), /Withdrawn/);
  await done.locator("summary").press("Enter");
  assert.match(await done.innerText(), /"path": "note.txt"[^]*<b>bold<\/b>/);
  const answer = run.locator(".answer");
  assert.match(await answer.innerText(), /^Findings[^]*<b>bold<\/b>$/);
  for (const selector of ["h4", "strong", "li li em", "table", "pre", "a"]) {
    assert.equal(await answer.locator(selector).count(), 1, selector);
  }
  assert.equal(await run.locator("img, b").count(), 0);
  await shoot("light");
}

async function approvingAndRejecting() {
  await ask("Save it");
  await run.locator(".approval", { hasText: "yes.txt" }).waitFor();
  await page.emulateMedia({ colorScheme: "dark" });
  await shoot("dark");
  for (let presses = 0; !(await button("Approve").evaluate((node) => node.matches(":focus"))); presses++) {
    assert(presses < 3, "Tab does not reach Approve");
    await page.keyboard.press("Tab");
  }
  await page.keyboard.press("Enter");
  const second = run.locator(".approval", { hasText: "no.txt" });
  await second.getByRole("textbox").fill("One copy is enough");
  await button("Reject").click();
  await ended();
  assert.match(await run.locator(".answer").innerText(), /One copy is enough/);
  assert.match(await run.locator(".step").first().innerText(), /^Saving now\./);
}

async function stopping() {
  await ask("Wait");
  await run.locator(".step[data-status=running] .glimpse", { hasText: "begun" }).waitFor();
  await button("Stop").click();
  await run.getByText("Stopped.", { exact: true }).waitFor();
  assert.equal(await run.locator("[data-status=running]").count(), 0);
  await ended();
  await button("New session").click();
  await ask("Talk");
  await run.locator(".answer strong", { hasText: "thought" }).waitFor();
  await page.keyboard.press("Escape");
  await ended();
}

async function aPlanAndATeamOnAPhone() {
  await page.setViewportSize({ width: 375, height: 740 });
  await page.emulateMedia({ colorScheme: "light" });
  await button("New session").click();
  await ask("/plan Report the code");
  await button("note.txt").click();
  await run.getByText("Carry out this plan?").waitFor();
  await shoot("phone");
  await button("Approve").click();
  await ended();
  assert.equal(await run.locator(".plan [data-status=done]").count(), 2);
  await ask("/team write the code");
  await ended();
  assert.equal(await run.locator(".trace [data-status=done]").count(), 3);
  assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  await shoot("phone-team");
}

try {
  for (const scene of [unlocking, aRunWithAFailedStep, approvingAndRejecting, stopping, aPlanAndATeamOnAPhone]) {
    await scene();
  }
  assert.deepEqual(problems, []);
} catch (error) {
  console.error(problems);
  await shoot("failure");
  throw error;
} finally {
  await browser.close();
}
