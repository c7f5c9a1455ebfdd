// Shows that the tests can fail: takes one safeguard at a time out of a copy of the source, and expects them to.
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { runJest } from './jest.mjs';

const POWER_LOSS = ['__tests__/faults', '--testNamePattern', 'power loss'];
const DISK = 'src/journal/files/disk.ts';
const DRIVER = 'src/journal/files/file-driver.ts';
const LEASE = 'src/journal/files/file-lease.ts';
const SEGMENT = 'src/journal/files/segment.ts';
const SHARED_LOG = 'src/journal/files/shared-log.ts';
const REPLAY = 'src/journal/files/replay.ts';
const SHARED_TESTS = ['shared-log.test', '--testNamePattern', '^(?!.*(failure of each|bounded))'];
const DECODED = 'src/journal/decoded-logs.ts';
const RECENT = 'src/store/recent-histories.ts';
const MEMORY_TESTS = ['recent-histories.test'];
const INDEX = 'src/journal/files/owner-index.ts';
const INDEX_FILES = 'src/journal/files/index-files.ts';
const INDEX_TESTS = [
  'owner-index.test',
  '--testNamePattern',
  '^(?!.*(small medium|power is lost|any one file|two processes))',
];

/**
 * Every sync of the file journal. A pattern's group is what is taken out.
 * @type {[name: string, file: string, pattern: RegExp][]}
 */
const SYNCS = [
  ['an append', LEASE, /\(\) => (syncFile\(fd\))/],
  ["a lease's first append", LEASE, /\? (syncFile\(fd\))/],
  ["a writer's first append", LEASE, /: together\((syncFile\(fd\))/],
  ["a log's name by its next writer", LEASE, /(this\.#syncLogName\(ino\))/],
  ['a cut tail', LEASE, /await (syncFile\(fd\))/],
  ['a new log', LEASE, /(syncFile\(fd\)), \.\.\.alongside/],
  ["a new log's name", LEASE, /await (syncDirectory\(.+\));\s+this\.#logNameIsDurable/],
  ["a header's name", LEASE, /documentBytes\(header\)\),\s+(syncDirectory\(.+\))/],
  ["a session's directory", LEASE, /(syncDirectory\(dirname.+\)),\s+\]/],
  ["an intent's directory", LEASE, /documentBytes\(intent\)\), (syncDirectory\(.+\))\)/],
  ['a removed intent', LEASE, /return (syncDirectory\(.+\))/],
  ["the blobs' directory", LEASE, /replaceFile\(path, bytes\), (syncDirectory\(.+\))\)/],
  ['a removed log', LEASE, /await (syncDirectory\(.+\));\s+const files/],
  ['a removed header', LEASE, /\}\s+await (syncDirectory\(.+\))/],
  ['a replaced file', DISK, /return (syncFile\(fd\))/],
  ['a rename', DISK, /await (syncDirectory\(.+\))/],
  ["a medium's directory", DRIVER, /await (syncDirectory\(.+\))/],
];

/**
 * What keeps the index by owner from hiding a session.
 * @type {[name: string, file: string, pattern: RegExp, instead?: string][]}
 */
const INDEX_GUARDS = [
  ["the check of the directory's stamp", INDEX_FILES, /=== this\.#stamp\(\) \? state : (undefined)/, 'state'],
  ['the check for a restart', INDEX_FILES, /(bootTimeMs\(\)\) < BOOT_TOLERANCE_MS)/, 'bootTimeMs()) < Infinity'],
  ['the sum of the names', INDEX, /if \((sumOf\(await .+ !== state\.sum)\)/],
  ['the marker that leads a change of owner', INDEX, /await (this\.unsettle\(directory\))/],
  ['the marker that leads a remove', LEASE, /await (this\.#index\.unsettle\(.+\))/],
  [
    'the marker that leads an append',
    LEASE,
    /stopSharing\(\);\s+if \(!this\.#isMarkedBusy\) await (this\.#markBusy\(\))/,
  ],
  [
    'the marker that leads a rewrite',
    LEASE,
    /Promise<void> \{\s+if \(!this\.#isMarkedBusy\) await (this\.#markBusy\(\))/,
  ],
  ["a rebuild's look at the lease", INDEX, /isHeld = await (FileLock\.isTaken\(.+\));/],
  ['the rebuild after a failure', INDEX, /catch \{\s+(this\.#files\.dropState\(\))/],
];

/**
 * What makes the shared log as safe as a sync for each append.
 * @type {[name: string, file: string, pattern: RegExp][]}
 */
const SHARED_GUARDS = [
  ['the sync of the shared log', SEGMENT, /await (syncFile\(fd\));\s+if/],
  ["the sync of a segment's name", SEGMENT, /together\((syncDirectory\(directory\))/],
  ["the sync of the shared log's directory", SEGMENT, /(syncDirectory\(dirname\(directory\)\))/],
  ['the sync of a removed segment', SEGMENT, /=> (syncDirectory\(directory\))/],
  ['the erasing of frames', SEGMENT, /(eraseFrames\(fd, own\))/],
  ["the link in another part's directory", SEGMENT, /(fs\.linkSync\(.+\));/],
  ['the emptying of a file with several names', SEGMENT, /(fs\.ftruncateSync\(fd, 0\))/],
  ['the sync of that emptying', SEGMENT, /await (syncFile\(fd\));\s+\} finally/],
  ["the erasing of frames under another part's name", SHARED_LOG, /(eraseFrames\(fd, .+\));/],
  ['the sync of that erasing', SHARED_LOG, /return (syncFile\(fd\))/],
  ['the sync of erased frames', SEGMENT, /await (this\.#commit\(\))/],
  ['the sync of a replay', REPLAY, /await (syncFile\(fd\))/],
  ['the check of the line before a replay', REPLAY, /if \((!found.+equals\(before\))\)/],
  ['the check of the line under a replay', REPLAY, /belonging: (isTaken) \?/],
  ['the recovery before a lease', LEASE, /await (context\.sharedLog\.recover\(\).+);/],
  ['the recovery before a read', DRIVER, /await (this\.#shared\.sharedLog\.beforeReading\(directory\))/],
];

/**
 * What keeps a remembered history from being stale, or from outlasting its erasure.
 * @type {[name: string, file: string, pattern: RegExp, instead?: string][]}
 */
const MEMORY_GUARDS = [
  ['the comparison of the last record', DECODED, /&& (known\.tail\.checksum === tail\.checksum)/, 'true'],
  ["the check of a known history's log", RECENT, /if \(known\) await (log\.verify\(\))/],
  ['the dropping of a removed history', DECODED, /\+= 1;\s+(logs\.delete\(location\))/],
];

const MUTATIONS = [
  ...MEMORY_GUARDS.map(([name, file, pattern, instead]) => ({ name, file, pattern, instead, tests: MEMORY_TESTS })),
  ...SHARED_GUARDS.map(([name, file, pattern]) => ({ name, file, pattern, tests: SHARED_TESTS })),
  ...INDEX_GUARDS.map(([name, file, pattern, instead]) => ({ name, file, pattern, instead, tests: INDEX_TESTS })),
  ...SYNCS.map(([name, file, pattern]) => ({ name: `the sync of ${name}`, file, pattern, tests: POWER_LOSS })),
  { name: 'the lease check', file: LEASE, pattern: /if \((!this\.#lock\.held)\) throw/, tests: ['store/file-store'] },
  {
    name: 'the delete guard',
    file: 'src/host/state.ts',
    pattern: / held: \{ delete: ('sessions_active')/,
    tests: ['host/state-table'],
  },
];

/** An argument keeps those whose tests have it in their path. */
const CHOSEN = MUTATIONS.filter(({ tests }) => tests[0].includes(process.argv[2] ?? ''));

const copy = mkdtempSync(join(tmpdir(), 'tansr-mutations-'));
try {
  for (const path of ['src', 'dist', '__tests__', 'package.json', 'jest.config.js'])
    cpSync(path, join(copy, path), { recursive: true });
  symlinkSync(resolve('node_modules'), join(copy, 'node_modules'));

  for (const tests of new Set(CHOSEN.map((mutation) => mutation.tests))) {
    if ((await failuresOf(tests)) > 0) throw new Error(`${tests[0]} fails with nothing taken out.`);
  }
  for (const { name, file, pattern, instead = 'undefined', tests } of CHOSEN) {
    const source = readFileSync(file, 'utf8');
    const found = [...source.matchAll(new RegExp(pattern, 'dg'))];
    if (found.length !== 1) throw new Error(`Cannot find ${name} in ${file}. Update this script.`);
    const [start, end] = found[0].indices[1];
    writeFileSync(join(copy, file), `${source.slice(0, start)}${instead}${source.slice(end)}`);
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
