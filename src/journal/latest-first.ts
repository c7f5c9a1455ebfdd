import type { Latest } from './driver.js';

/** How many times as many are read, each time that those so far were not enough. */
const WIDENING = 8;

/**
 * Batches, each older than the one before and in any order within itself. Whoever stops after about `count` sessions has
 * paid for about that many.
 */
export async function* latestFirst<Session>(
  count: number,
  read: (count: number) => Promise<Latest<Session>>,
  timeOf: (session: Session) => number,
): AsyncGenerator<Session[]> {
  for (let wanted = count, givenAfterMs = Infinity; givenAfterMs > -Infinity; wanted *= WIDENING) {
    const { sessions, afterMs } = await read(wanted);
    const untilMs = givenAfterMs;
    yield sessions.filter((session) => timeOf(session) > afterMs && timeOf(session) <= untilMs);
    givenAfterMs = Math.min(untilMs, afterMs);
  }
}
