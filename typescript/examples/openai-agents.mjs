// An agent that recalls its first turn forty turns later. Its model needs no key.
// Start `longlog serve --store ./sessions`, and then run this file.

import { Agent, setTracingDisabled, Usage } from "@openai/agents";
import { assistantMessage, functionCall } from "@openai/agents/testing";
import { LonglogSession, run } from "longlog/openai-agents";

const url = process.argv[2] ?? "http://127.0.0.1:7464";

/** Searches for each question, and quotes the best hit that is no question. */
function respond(last) {
  if (last.type === "function_call_result") {
    const hit = JSON.parse(last.output.text).hits.find(({ text }) => !text.endsWith("?"));
    return assistantMessage(`You said: ${hit.text}`);
  }
  if (!last.content?.endsWith("?")) return assistantMessage("Noted.");
  return functionCall("search_history", { query: last.content }, { callId: "call-1" });
}

const model = {
  getResponse: async ({ input }) => ({ output: [respond(input.at(-1))], usage: new Usage() }),
  getStreamedResponse() {
    throw new Error("this model does not stream");
  },
};

setTracingDisabled(true);
const agent = new Agent({ name: "clerk", model });
const session = new LonglogSession(crypto.randomUUID(), url, { user: "ada" });
await run(agent, "The gate code is 4417.", { session });
for (let turn = 2; turn < 40; turn++) await run(agent, `Fact ${turn}`, { session });
console.log((await run(agent, "What is the gate code?", { session })).finalOutput);
