import { hostname } from 'node:os';
import type { JournalDriver } from './driver.js';
import type { OpenIn } from './faults.js';
import { decodeDocument, encodeDocument } from './line.js';
import type { LogWriter } from './log-writer.js';

/** An erasure in another process waits about this long for an open session to hear of it. */
const POLL_MS = 2000;

export function thisProcess(): OpenIn {
  return { hostname: hostname(), pid: process.pid };
}

/** Tells other processes who has a session open, and hears when they ask for it to be closed. */
export class Presence {
  readonly #driver: JournalDriver;
  readonly #open = new Map<string, () => void>();
  #timer: NodeJS.Timeout | undefined;
  #isPolling = false;

  constructor(driver: JournalDriver) {
    this.#driver = driver;
  }

  /** Until `leave`. The session's safety rests on its lease alone, so a failure to announce it is passed over. */
  async enter(log: LogWriter, close: () => void): Promise<void> {
    this.#open.set(log.sessionId, close);
    this.#timer ??= setInterval(() => void this.#poll(), POLL_MS).unref();
    await log.announce(encodeDocument(thisProcess())).catch(() => {});
  }

  leave(sessionId: string): void {
    this.#open.delete(sessionId);
    if (this.#open.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  async openIn(sessionId: string): Promise<OpenIn | undefined> {
    if (this.#open.has(sessionId)) return thisProcess();
    const holder = await this.#driver.holderOf(sessionId);
    return holder === undefined ? undefined : decodeDocument<OpenIn>(holder);
  }

  async askToClose(sessionId: string): Promise<void> {
    const close = this.#open.get(sessionId);
    return close ? close() : this.#driver.askToClose(sessionId);
  }

  async #poll(): Promise<void> {
    if (this.#isPolling) return;
    this.#isPolling = true;
    // After a failure the next tick asks again, and whoever is waiting reports the session as busy.
    const asked = await this.#driver.askedToClose([...this.#open.keys()]).catch(() => []);
    this.#isPolling = false;
    for (const sessionId of asked) this.#open.get(sessionId)?.();
  }
}
