/**
 * The calls that wait for a page: for its approval, or for the result of a tool that it runs.
 *
 * Requests and answers are stored as parts of tools' messages, and no model is sent them.
 */

import type { ModelMessage, ToolCallPart, ToolContent, ToolSet } from "ai";
import { InvalidError } from "../errors.js";
import { type Part, partsOf } from "./messages.js";

type Request = Extract<Part, { type: "tool-approval-request" }>;

export class Waiting {
  /** By their ids, the calls since the user last spoke that have no result and no answer. */
  readonly #calls = new Map<string, ToolCallPart>();
  readonly #requests = new Map<string, Request>();

  constructor(newest: ModelMessage[]) {
    const start = newest.findLastIndex((message) => message.role === "user") + 1;
    for (const part of newest.slice(start).flatMap(partsOf)) {
      if (part.type === "tool-call") this.#calls.set(part.toolCallId, part);
      if (part.type === "tool-approval-request") this.#requests.set(part.approvalId, part);
      if (part.type === "tool-result") this.#calls.delete(part.toolCallId);
      if (part.type === "tool-approval-response")
        this.#calls.delete(this.#requests.get(part.approvalId)?.toolCallId ?? "");
    }
  }

  /** The results of the calls that a user passes over. They are known not to have run. */
  denials(): ToolContent {
    const output = { type: "execution-denied", reason: "The user did not approve it." } as const;
    return this.#asked()
      .filter(([, call]) => !call.providerExecuted)
      .map(([, { toolCallId, toolName }]) => ({
        type: "tool-result",
        toolCallId,
        toolName,
        output,
      }));
  }

  /** What to store of a page's answers, and what the SDK needs in order to run the approved calls. */
  answer(given: ToolContent, tools: ToolSet | undefined) {
    const isPages = (call?: ToolCallPart) => call && !tools?.[call.toolName]?.execute;
    const results = given.filter(
      (it) => it.type === "tool-result" && isPages(this.#calls.get(it.toolCallId)),
    );
    const asked = this.#asked();
    const approvals = asked.map(([{ approvalId }, { toolName }]) => {
      const found = given.find(
        (it) => it.type === "tool-approval-response" && it.approvalId === approvalId,
      );
      if (!found) throw new InvalidError(`that message leaves the approval of ${toolName} open`);
      return found;
    });
    if (results.length + approvals.length === 0) {
      throw new InvalidError("that message is not the user's, and answers no call that waits");
    }
    const opening: ModelMessage[] = [
      { role: "assistant", content: asked.flatMap(([request, call]) => [call, request]) },
      { role: "tool", content: approvals },
    ];
    return { answers: [...approvals, ...results], opening: asked.length > 0 ? opening : [] };
  }

  #asked(): [Request, ToolCallPart][] {
    return [...this.#requests.values()].flatMap((request) => {
      const call = this.#calls.get(request.toolCallId);
      return call ? [[request, call]] : [];
    });
  }
}
