import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { Server, scratch } from "./server.js";

/** Stands in for each SDK's default provider, so that the examples run as written without a key. */
const MODELS = `
  import { setDefaultModelProvider, setTracingDisabled, Usage } from "@openai/agents";
  import { assistantMessage } from "@openai/agents/testing";
  import { customProvider } from "ai";
  import { MockLanguageModelV4 } from "ai/test";

  const doGenerate = async ({ prompt }) => ({
    content: [{ type: "text", text: "Sent " + prompt.length + " messages." }],
    finishReason: { unified: "stop" },
    usage: { inputTokens: {}, outputTokens: {} },
    warnings: [],
  });
  const languageModels = { "openai/gpt-5": new MockLanguageModelV4({ doGenerate }) };
  globalThis.AI_SDK_DEFAULT_PROVIDER = customProvider({ languageModels });

  const getResponse = async ({ input }) => ({
    output: [assistantMessage("Sent " + input.length + " items.")],
    usage: new Usage(),
  });
  setDefaultModelProvider({ getModel: () => ({ getResponse, getStreamedResponse() {} }) });
  setTracingDisabled(true);`;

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
  const files = Array.from(manual.matchAll(/```ts\n(.*?)```/gs), ([, code = ""], index) => {
    const file = `example-${index}.mts`;
    writeFileSync(join(project, file), code.replaceAll("http://127.0.0.1:7464", server.url));
    return file;
  });
  const flags = ["--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022"];
  run(project, resolve("node_modules/.bin/tsc"), ...flags, ...files);

  writeFileSync(join(project, "models.js"), MODELS);
  const output = files.map((file) =>
    run(project, process.execPath, "--import", "./models.js", file.replace(".mts", ".mjs")),
  );
  assert.match(output.join(""), /4711.*Sent 3 messages.*Sent 3 items.*refund/s);
  assert.match(server.command("log", "openai-agents-js", "ada", "chat-2"), /number 7.*Sent 3/s);
});
