/** A durable `Session` for the OpenAI Agents SDK, and a `run` that gives its agents the long horizon. */

export { run } from "./run.js";
export { LonglogSession } from "./session.js";
