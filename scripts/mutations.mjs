// Shows that the tests can fail: takes one safeguard at a time out of a copy of the source, and expects them to.
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { runJest } from './jest.mjs';

const POWER_LOSS = ['faults/simulation', '--testNamePattern', 'power loss'];
const LEASE = 'src/journal/files/file-lease.ts';

/** @type {[name: string, file: string, safeguard: string, without: string, tests: string[]][]} */
const MUTATIONS = [
  ["an append's sync", LEASE, 'this.#logNameIsDurable ? syncFile(fd)', 'this.#logNameIsDurable ? 0', POWER_LOSS],
  ["a new log's sync", LEASE, 'together(syncFile(fd), ...alongside())', 'together(...alongside())', POWER_LOSS],
  ["the sync of a session's directory name", LEASE, '        syncDirectory(dirname(this.#directory)),', '', POWER_LOSS],
  ["a replaced file's sync", 'src/journal/files/disk.ts', '    return syncFile(fd);', '', POWER_LOSS],
  ['the sync after a rename', 'src/journal/files/disk.ts', 'await syncDirectory(dirname(path));', '', POWER_LOSS],
  ['the lease check', LEASE, 'if (!this.#lock.held) throw leaseLost();', '', ['store/file-store']],
  ['the delete guard', 'src/host/state.ts', "this.admit('delete');", '', ['host/state-table']],
];

const copy = mkdtempSync(join(tmpdir(), 'tansr-mutations-'));
try {
  for (const path of ['src', '__tests__', 'package.json', 'jest.config.js'])
    cpSync(path, join(copy, path), { recursive: true });
  symlinkSync(resolve('node_modules'), join(copy, 'node_modules'));

  for (const tests of new Set(MUTATIONS.map((mutation) => mutation[4]))) {
    if ((await failuresOf(tests)) > 0) throw new Error(`${tests[0]} fails with nothing taken out.`);
  }
  for (const [name, file, safeguard, without, tests] of MUTATIONS) {
    const source = readFileSync(file, 'utf8');
    if (source.split(safeguard).length !== 2) throw new Error(`Cannot find ${name} in ${file}. Update this script.`);
    writeFileSync(join(copy, file), source.replace(safeguard, without));
    const failures = await failuresOf(tests);
    writeFileSync(join(copy, file), source);
    console.log(`Without ${name}, ${failures} tests of ${tests[0]} go red.`);
    if (failures === 0) process.exitCode = 1;
  }
} finally {
  rmSync(copy, { recursive: true, force: true });
}

async function failuresOf(tests) {
  await runJest([...tests, '--json', '--outputFile', 'result.json'], { cwd: copy, stdio: 'ignore' });
  const result = JSON.parse(readFileSync(join(copy, 'result.json'), 'utf8'));
  rmSync(join(copy, 'result.json'));
  if (result.numRuntimeErrorTestSuites > 0 || result.numTotalTests === 0) throw new Error(`${tests[0]} did not run.`);
  return result.numFailedTests;
}
