import { Pacer } from '../lifecycle/pacer.js';

/** Entry files are written without waiting. There is one event loop to keep turning, so all sessions share this. */
export const pacer: Pacer = new Pacer();

let line: Promise<void> = Promise.resolve();

/** Lets callers through one by one, so that a burst of them pauses too. It never waits for their work. */
export function waitInLine(): Promise<void> {
  return (line = line.then(() => pacer.pause()));
}
