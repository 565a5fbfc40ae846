import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { Server, scratch } from "./server.js";

test("the manual's examples compile and run on the packed package, outside the checkout", async () => {
  const [server, project] = [await Server.start(), scratch()];
  const run = (cwd: string, program: string, ...args: string[]) =>
    execFileSync(program, args, { cwd, encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] });

  // Without its scripts, which would rebuild what the other tests are using.
  const packing = ["pack", "--silent", "--ignore-scripts", "--pack-destination", project];
  const tarball = run(".", "npm", ...packing).trim();
  writeFileSync(join(project, "package.json"), '{"type": "module"}');
  run(project, "npm", "install", "--silent", "--prefer-offline", "--no-audit", `./${tarball}`);
  // The SDKs are the application's to install, and large.
  for (const sdk of ["node_modules/@openai", "node_modules/ai"]) {
    symlinkSync(resolve(sdk), join(project, sdk));
  }

  const manual = readFileSync("../docs/typescript.md", "utf8");
  const examples = Array.from(manual.matchAll(/```ts\n(.*?)```/gs), ([, code]) => code);
  const source = `
    import { Agent, setTracingDisabled } from "@openai/agents";
    import { assistantMessage, ScriptedModel } from "@openai/agents/testing";
    import { MockLanguageModelV4 } from "ai/test";
    setTracingDisabled(true);
    const [model, tools] = [new MockLanguageModelV4(), {}];
    const agent = new Agent({ name: "clerk", model: new ScriptedModel([[assistantMessage("Lost.")]]) });
    ${examples.join("").replaceAll("http://127.0.0.1:7464", server.url)}`;
  writeFileSync(join(project, "main.ts"), source);
  const flags = ["--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022"];
  run(project, resolve("node_modules/.bin/tsc"), ...flags, "main.ts");

  assert.match(run(project, process.execPath, "main.js"), /1n Hello.*refund/s);
  assert.match(server.command("log", "openai-agents-js", "default", "chat-2"), /order 7.*Lost\./s);
});
