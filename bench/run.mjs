// npm run bench [-- SUITE… --json FILE --chart FILE.svg]. Exits 1 if a target is missed.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { chartOf } from './chart.mjs';
import { figure } from './measure.mjs';

const SUITES = [
  'turns',
  'transcripts',
  'store',
  'cache',
  'footprint',
  'mcp',
  'archive',
  'cli',
  'server',
  'postgres',
  'text',
  'copy',
  'langgraph',
  'growth',
  'stalls',
  'scale',
];
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { json: { type: 'string' }, chart: { type: 'string' } },
});

console.log(`Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0].model}\n`);
console.log('| Work | Beside | Ours | Theirs | Ratio | Target | |\n| --- | --- | --: | --: | --: | --- | --- |');
const rows = [];
for (const suite of positionals.length > 0 ? positionals : SUITES) {
  for (const row of await rowsOf(suite)) {
    const { atLeast, atMost } = row.target ?? {};
    const target = atLeast ? `at least ${atLeast}` : atMost ? `at most ${atMost}` : '';
    const isMet = row.ratio >= (atLeast ?? 0) && row.ratio <= (atMost ?? Infinity);
    const [ours, theirs] = [row.ours, row.peer].map((value) => `${figure(value)} ${row.unit}`);
    console.log(
      `| ${[row.work, row.beside, ours, theirs, figure(row.ratio), target, target && (isMet ? 'met' : 'missed')].join(' | ')} |`,
    );
    if (!isMet) process.exitCode = 1;
    rows.push(row);
  }
}
if (values.json) writeFileSync(values.json, JSON.stringify(rows, null, 2));
if (values.chart) writeFileSync(values.chart, chartOf(rows));

/** In a process of its own, so that no suite's memory counts for another's. */
async function rowsOf(suite) {
  const child = fork(new URL('suite.mjs', import.meta.url), [suite]);
  let measured;
  child.on('message', (message) => (measured = message));
  await once(child, 'close');
  if (!measured) throw new Error(`The suite ${suite} failed.`);
  return measured;
}
