/** A clock that steps back by more was wrong, and what it said must not date later writes. */
const LONGEST_LEAD_MS = 100;
const STEP_MS = 0.002;

let lastMs = 0;

/** The time, with fractions that order the writes of one millisecond. */
export function writeTimeMs(): number {
  const now = Date.now();
  lastMs = lastMs >= now && lastMs - now < LONGEST_LEAD_MS ? lastMs + STEP_MS : now;
  return lastMs;
}
