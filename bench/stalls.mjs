// How long each bulk call keeps the event loop from other work, on an input and on a tenth of it.
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';
import { messagesOf, ours } from './contenders.mjs';
import { costs, inParallel, textOf, timeEach } from './measure.mjs';

const SIZE_OF = { calls: 20_000, sessions: 1000, KiB: 30_000 };
const ALL = { all: true };

/** Each prepares an app, and gives the calls to time on it, in order. */
const JOBS = {
  async calls(app, count) {
    const { session, end } = await app.start();
    const entries = app.cache.entries({ sessionId: session.sessionId });
    const [message] = messagesOf(1);
    return {
      'awaited `set`s': () => timeEach(count, (index) => entries.set(`key ${index}`, index)),
      'awaited `append`s': () => timeEach(count, () => session.append([message])).then(end),
    };
  },
  async sessions(app, count) {
    await inParallel(count, async () => (await app.start({ initialMessages: messagesOf(4) })).end());
    let exported;
    return {
      '`list`': () => app.hosts.list(ALL),
      '`verify`': () => app.hosts.verify(ALL),
      '`search`': () => app.hosts.search({ ...ALL, text: 'nowhere to be found' }),
      '`export`': async () => (exported = await buffer(await app.hosts.export(ALL))),
      '`import`': () => ours().hosts.import({ ...ALL, source: Readable.from([exported]) }),
      '`copyTo`': () => app.hosts.copyTo(ours().hosts),
      '`erase`': () => app.hosts.erase({ ...ALL, idleSince: Date.now() }),
    };
  },
  async KiB(app, count) {
    const initialMessages = [{ role: 'user', blocks: [{ t: 'text', text: textOf(count * 1024) }] }];
    await (await app.start({ initialMessages })).end();
    return { '`export` of one message': async () => (await app.hosts.export(ALL)).forEach(() => {}) };
  },
};

export default async function () {
  const rows = [];
  for (const [unit, size] of Object.entries(SIZE_OF)) {
    const [large, small] = [await stallsOf(unit, size), await stallsOf(unit, size / 10)];
    for (const call in large) {
      const work = `Longest stall of ${call}, ${size.toLocaleString('en')} ${unit}`;
      rows.push(costs(work, 'a tenth of the input', [large[call], small[call]], 2));
    }
  }
  return rows;
}

async function stallsOf(unit, size) {
  const stalls = {};
  for (const [name, call] of Object.entries(await JOBS[unit](ours({ authorize: () => true }), size))) {
    globalThis.gc();
    let longestMs = 0;
    let lastMs = performance.now();
    const ticks = setInterval(() => {
      longestMs = Math.max(longestMs, performance.now() - lastMs);
      lastMs = performance.now();
    }, 1);
    await call();
    await setTimeout(2);
    clearInterval(ticks);
    stalls[name] = longestMs;
  }
  return stalls;
}
