// After each turn the app works out what to remember. The reply does not wait for that, but the shutdown does.
import { randomBytes } from 'node:crypto';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { createHosts } from '@tansr/sdk/extensions';
import { scriptedModel } from '@tansr/sdk/testing';

const directory = await mkdtemp(join(tmpdir(), 'memory-'));
const memoryFile = join(directory, 'memory.txt');
const hosts = createHosts({ directory, key: { id: 'example', bytes: randomBytes(32) } });

const session = await hosts.open({ sessionId: 'chat', session: { client: scriptedModel(() => 'Noted.') } });
console.log(`Reply: ${(await session.run('I am allergic to peanuts.')).finalText}`);

// It does not take the session's signal, so closing does not abort it. A failure would show in the receipt.
void session.track(remember(session.messages()), { name: 'memory extraction' });

const { summary } = await hosts.shutdown();
console.log(`Shutdown: ${summary}`);
console.log(`Remembered: ${await readFile(memoryFile, 'utf8')}`);
await rm(directory, { recursive: true });

/** Stands in for a second model call, and for the app's own database. */
async function remember([prompt]) {
  await setTimeout(500);
  await writeFile(memoryFile, prompt.blocks[0].text);
}
