/** Waiting. */

const FIRST_PAUSE_MS = 10;
const LONGEST_PAUSE_MS = 1000;

/** Ends early, and quietly, at the signal. A `background` wait keeps no process alive. */
export function sleep(ms: number, signal?: AbortSignal, background = false): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal?.aborted ? 0 : Math.min(ms, 2 ** 31 - 1));
    signal?.addEventListener("abort", wake);
    if (background) (timer as { unref?: () => void }).unref?.();
  });
}

/** The pauses between attempts, from the first failure until patience runs out. */
export class Backoff {
  #since: number | undefined;
  #pauseMs = FIRST_PAUSE_MS;

  constructor(private readonly patienceMs: number) {}

  /** Waits for the next attempt. Returns false if there is to be none. */
  async pause(signal?: AbortSignal): Promise<boolean> {
    this.#since ??= performance.now();
    const leftMs = this.patienceMs - (performance.now() - this.#since);
    if (!(leftMs > 0)) return false;
    // Spread out, so that the clients of a server that restarts do not all come back at once.
    await sleep(Math.min(this.#pauseMs * (0.5 + Math.random() / 2), leftMs), signal);
    this.#pauseMs = Math.min(this.#pauseMs * 2, LONGEST_PAUSE_MS);
    return true;
  }
}
