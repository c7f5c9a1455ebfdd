import { createHash } from 'node:crypto';

export const SEED = Number(process.env.TANSR_SEED ?? 20_270_102);

/** `npm run soak` runs the seeded tests at length. */
export const IS_SOAK = process.env.TANSR_SOAK === '1';

/** `random(n)` is a whole number below `n`. The same seed and name give the same numbers. */
export function seededRandom(name) {
  let count = 0;
  return (bound) => createHash('sha1').update(`${SEED} ${name} ${count++}`).digest().readUInt32BE() % bound;
}
