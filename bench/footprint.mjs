import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { writeFileSync } from 'node:fs';
import { ours } from './contenders.mjs';
import { costs, inTurn, newDirectory, timeMs } from './measure.mjs';

export default async function () {
  const entry = new URL('../dist/extensions/index.js', import.meta.url);
  const [importMs, bareMs] = await inTurn(41, start(`import '${entry}';`), start(''));
  return [
    costs('Heap for an idle open session', 'the budget', [await idleSessionKiB(), 32], 1, 'KiB'),
    costs('Starting node and importing ./extensions', 'a bare node start', [importMs, bareMs], 2),
  ];
}

function start(source) {
  const script = join(newDirectory(), 'script.mjs');
  writeFileSync(script, source);
  return () => timeMs(() => execFileSync(process.execPath, [script]));
}

/** 1,000 sessions on both hosts, each after one turn whose events nobody has read. */
async function idleSessionKiB() {
  const app = ours();
  const used = () => {
    globalThis.gc();
    const { heapUsed, arrayBuffers } = process.memoryUsage();
    return heapUsed + arrayBuffers;
  };
  const chats = [];
  let before;
  for (let count = 0; count <= 1000; count += 1) {
    chats.push(await app.start());
    await chats.at(-1).turn();
    before ??= used();
  }
  const after = used();
  for (const chat of chats) await chat.end();
  return (after - before) / 1000 / 1024;
}
