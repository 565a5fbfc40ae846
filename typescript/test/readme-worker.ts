/** Runs a row of the README's table for some turns, and prints the last answer. */

import { Agent, setTracingDisabled } from "@openai/agents";
import { LonglogChat } from "longlog/ai-sdk";
import { LonglogSession, run } from "longlog/openai-agents";
import { Brain } from "./models.js";

const [code = "", url, from, to] = process.argv.slice(2);
setTracingDisabled(true);
const brain = new Brain();
brain.during = async (last) =>
  void (last.startsWith("Turn 200:") && process.kill(process.pid, "SIGKILL"));
const agent = new Agent({ name: "clerk", model: brain.forAgentsSdk() });
const names = { LonglogChat, LonglogSession, run, url, agent, model: brain.forAiSdk(), tools: {} };
const turn = new Function(
  ...Object.keys(names),
  "message",
  "text",
  `return (async () => { ${code}; return result; })()`,
);

let answer = "";
for (let number = Number(from); number <= Number(to); number++) {
  const said =
    { 1: "The gate code is 4417.", 400: "What is the gate code?" }[number] ??
    `Turn ${number}: ${"so it goes ".repeat(30)}`;
  const result = await turn(...Object.values(names), said, said);
  answer = result.finalOutput ?? (await result.text);
}
console.log(
  JSON.stringify({
    answer,
    refusals: brain.refusals,
    hasFirstTurn: brain.prompts.at(-2)?.includes("4417"),
  }),
);
