// Opens the console in Chromium, and holds every test to the rules that no page may break.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { homedir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";

/** The gateways that console_test.go has started. */
export const site = JSON.parse(process.env.CONSOLE_SITE);

const cache = process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache");
const { chromium } = createRequire(join(cache, "mcp-gateway-tests/console/package.json"))("playwright-core");
const browser = await chromium.launch({ executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim() });
after(() => browser.close());

/** Returns a page that is signed in by a link, unless `as` is null. */
export async function open(t, { at = site.full, as = "sre", ...options } = {}) {
  const context = await browser.newContext({ locale: "en-US", viewport: { width: 1280, height: 800 }, ...options });
  const page = await context.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => message.type() === "error" && !/Failed to load resource/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(at + "/") || faults.push("a request to " + request.url()));
  page.on("response", (response) => response.status() === 404 && faults.push("404 for " + response.url()));
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(as ? `${at}/#token=${site.tokens[as]}` : at);
  await page.locator("h1").waitFor();
  return page;
}

/** Goes to another page, and waits until it has replaced this one. */
export async function go(page, path) {
  const before = await page.locator("main").elementHandle();
  await page.evaluate((hash) => (location.hash === hash ? dispatchEvent(new Event("hashchange")) : (location.hash = hash)), "#/" + path);
  await before.waitForElementState("hidden");
}

export const see = (within, text) => within.getByText(text).filter({ visible: true }).first().waitFor();
export const press = (within, name) => within.getByRole("button", { name, exact: true }).click();

export async function assertOnlyText(page) {
  assert.equal(await page.locator("#injected, body script, img[onerror]").count(), 0);
  assert.equal(await page.evaluate(() => window.ran), undefined);
  assert.doesNotMatch(await page.locator("body").innerText(), /[\u202e\u{e0041}]/u);
}

/** Calls a tool as an agent does, and returns the answer's text. */
export async function call(as, name, args) {
  const body = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"${name}","arguments":${args}}}`;
  return (await fetch(site.mcp, { method: "POST", headers: { Authorization: "Bearer " + site.tokens[as] }, body })).text();
}
