import { pace } from '../lifecycle/pace.js';

let line: Promise<void> = Promise.resolve();

/** Lets callers through one by one, so that a burst of them pauses too. It never waits for their work. */
export function waitInLine(): Promise<void> {
  return (line = line.then(pace));
}
