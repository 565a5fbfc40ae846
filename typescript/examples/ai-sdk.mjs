// A chat that recalls its first turn forty turns later. Its model needs no key.
// Start `longlog serve --store ./sessions`, and then run this file.

import { MockLanguageModelV4 } from "ai/test";
import { LonglogChat } from "longlog/ai-sdk";

const url = process.argv[2] ?? "http://127.0.0.1:7464";

/** Searches for each question, and quotes the best hit that is no question. */
function respond({ content: [last] }) {
  if (last.type === "tool-result") {
    const hit = last.output.value.hits.find(({ text }) => !text.endsWith("?"));
    return { type: "text", text: `You said: ${hit.text}` };
  }
  if (!last.text.endsWith("?")) return { type: "text", text: "Noted." };
  const input = JSON.stringify({ query: last.text });
  return { type: "tool-call", toolCallId: "call-1", toolName: "search_history", input };
}

const model = new MockLanguageModelV4({
  doGenerate: async ({ prompt }) => ({
    content: [respond(prompt.at(-1))],
    finishReason: { unified: "stop" },
    usage: { inputTokens: {}, outputTokens: {} },
    warnings: [],
  }),
});

const chat = new LonglogChat(crypto.randomUUID(), url, { user: "ada" });
await chat.generateText({ model, message: "The gate code is 4417." });
for (let turn = 2; turn < 40; turn++) await chat.generateText({ model, message: `Fact ${turn}` });
const { text } = await chat.generateText({ model, message: "What is the gate code?" });

console.log(text);
console.log(`The model was sent ${model.doGenerateCalls.at(-1).prompt.length} messages.`);
console.log(`A page would show ${(await chat.messages()).length}.`);
