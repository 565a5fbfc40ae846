import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { promisify } from "node:util";
import { Server } from "./server.js";

const server = await Server.start();
const node = (...args: string[]) => promisify(execFile)(process.execPath, args);
const rows = readFileSync("../README.md", "utf8")
  .split("\n")
  .filter((it) => /^\| \[.*typescript\.md#/.test(it));
assert.equal(rows.length, 2);

for (const row of rows) {
  const [, name = "", cell = ""] = row.split("|");
  test(`the README's code for${name}lasts 400 turns and a kill, and recalls the first`, async () => {
    const turns = (from: number, to: number) =>
      node("build/readme-worker.js", cell.replaceAll("`", ""), server.url, `${from}`, `${to}`);
    await assert.rejects(turns(1, 400), { signal: "SIGKILL" });
    const { answer, ...facts } = JSON.parse((await turns(201, 400)).stdout);
    assert.match(answer, /gate code is 4417/);
    assert.deepEqual(facts, { refusals: 0, hasFirstTurn: false });
  });
}

for (const example of ["ai-sdk", "openai-agents"]) {
  test(`the example for ${example} recalls what only a summary covers`, async () => {
    assert.match((await node(`examples/${example}.mjs`, server.url)).stdout, /gate code is 4417/);
  });
}
