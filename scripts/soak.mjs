// The seeded tests at length: every fault at every file operation, mutated bytes, 1,000 SIGKILLs and 100,000 interleavings.
import { existsSync } from 'node:fs';
import { runJest } from './jest.mjs';

const INTERLEAVINGS = 100_000;
/** Jest keeps what each run has made until its process ends. */
const BATCH = 10_000;
const MUTATED_BYTES = [
  'history/any-history',
  'store/log-damage',
  'journal/shared-log',
  'archive-host/import-invalid',
  'archive-host/read-transcripts',
];

const seed = Number(process.env.TANSR_SEED ?? Date.now() % 2 ** 31);
console.log(`TANSR_SEED=${seed} repeats this run.`);
const soak = (tests, env) =>
  runJest(tests, { stdio: 'inherit', env: { ...process.env, TANSR_SOAK: '1', TANSR_SEED: String(seed), ...env } });

async function interleavings() {
  // They test the order of calls, so they need not wait for a device.
  const inMemory = existsSync('/dev/shm') && { TMPDIR: '/dev/shm' };
  for (let done = 0; done < INTERLEAVINGS; done += BATCH) {
    const env = { ...inMemory, TANSR_RUNS: String(BATCH), TANSR_SEED: String(seed + done) };
    if (!(await soak(['host/interleavings'], env))) return false;
  }
  return true;
}

const passed = await Promise.all([soak(['__tests__/faults', ...MUTATED_BYTES]), interleavings()]);
console.log(passed.every(Boolean) ? 'The soak ran clean.' : 'The soak failed.');
process.exitCode = passed.every(Boolean) ? 0 : 1;
