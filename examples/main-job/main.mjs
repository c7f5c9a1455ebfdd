// Takes transcripts through both hosts, a restart, close → delete → dispose, and an erasure.
// Each line it prints is checked.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { createWriteStream, mkdtempSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { fileURLToPath } from 'node:url';
import { toOpenAiMessages } from '@tansr/sdk';
import { createDeleteAuthority } from '@tansr/sdk/serve';
import { chooseModel, report, startApp } from './app.mjs';
import { readTranscripts, substanceOf } from './transcripts.mjs';

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));
const file = process.argv[2] ? resolve(process.env.INIT_CWD ?? '.', process.argv[2]) : beside('sample.jsonl');
const root = mkdtempSync(join(tmpdir(), 'tansr-demo-'));
const keyHex = randomBytes(32).toString('hex');

// The app's backend, called in this process so that no network is needed.
const backend = createDeleteAuthority({ authorize: ({ token }) => token === 'owner' });
const bearing = (token) => ({ token, fetchImpl: (url, init) => backend(new Request(url, init)) });

try {
  const transcripts = readTranscripts(file);
  const env = { ...process.env, DEMO_KEY: keyHex };
  const firstRun = spawnSync(process.execPath, [beside('first-run.mjs'), root, file], { env, stdio: 'inherit' });
  assert.equal(firstRun.status, 0, 'The first process failed.');
  report('restart', `process ${firstRun.pid} has exited; this is process ${process.pid}`);

  const hosts = startApp(root, keyHex);
  await checkWhatWasKept(hosts, transcripts);
  await exportAll(hosts);
  await resumeChat(hosts);
  await deleteChat(hosts);
  const { status, disposed } = await hosts.shutdown();
  assert.deepEqual([status, disposed], ['completed', true]);
  report(
    'dispose',
    `both hosts; the store, which they borrow, still lists ${(await hosts.store.list()).length} sessions`,
  );

  await eraseAda(startApp(root, keyHex), transcripts);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  rmSync(root, { recursive: true, force: true });
}

async function checkWhatWasKept(hosts, transcripts) {
  let records = 0;
  for (const { sessionId, input, messages } of transcripts) {
    const address = { sessionId, endUserId: 'ada' };
    const session = await hosts.open({ ...address, mode: 'resume' });
    assert.equal((await session.closeAsync()).status, 'completed');
    const stored = await hosts.store.get(sessionId);
    const system = stored.meta.meta.systemPrompt;
    // A resume answers the calls that a transcript ends without answering; those answers come after it.
    const check = (kept, where) => {
      const givenBack = toOpenAiMessages({ system, messages: kept.slice(0, messages.length) });
      assert.deepEqual(substanceOf(givenBack), substanceOf(input), `${where} differs from the input for ${sessionId}.`);
    };
    assert.deepEqual(stored.messages.slice(0, messages.length), messages);
    check(stored.messages, 'The store');
    check(await archivedMessages(hosts.archive, address), 'The archive');
    const verified = await hosts.archive.verifyArchive(address);
    assert.deepEqual(verified.problems, []);
    records += verified.records;
  }
  report('resume', `${transcripts.length} sessions; the store and the archive both give back the input`);
  report('verify', `${records} archive records, every chain intact`);
}

async function archivedMessages(archive, address) {
  const messages = [];
  for (let page = { nextAfterSequence: null }; !page.complete;) {
    page = await archive.readArchiveRecords({ ...address, afterSequence: page.nextAfterSequence });
    for (const record of page.records) messages.push(...record.messages);
  }
  const withImage = async ({ artifact, ...block }) => {
    const bytes = artifact && (await archive.readArchiveArtifact({ ...address, artifact }));
    return bytes ? { ...block, data: bytes.toString('base64') } : block;
  };
  for (const message of messages) message.blocks = await Promise.all(message.blocks.map(withImage));
  return messages;
}

async function exportAll({ archive }) {
  const path = join(root, 'export.tar');
  await pipeline(await archive.exportArchive({ endUserId: 'ada' }), createWriteStream(path, { mode: 0o600 }));
  report('export', `a tar of ${statSync(path).size} bytes`);
}

async function resumeChat({ cache, open }) {
  const chat = await open({ mode: 'resume', sessionId: 'chat', session: chooseModel().source });
  const greeting = await cache.entries({ sessionId: 'chat' }).get('greeting');
  assert.notEqual(greeting, undefined);
  const { reason, finalText, error } = await chat.run('And now say goodbye.');
  if (error) throw error;
  const { provider } = await cache.readCacheContinuity({ sessionId: 'chat' });
  report('turn', `${reason} after the restart: ${JSON.stringify(finalText)}`);
  report('cache', `entry still there: ${JSON.stringify(greeting)}; prompt cache: ${JSON.stringify(provider)}`);
  await refused('dispose while a session is open', 'sessions_active', cache.dispose());
  assert.equal((await chat.closeAsync()).status, 'completed');
}

async function deleteChat({ store, archive, cache, open }) {
  const as = (token) => ({ sessionId: 'chat', authorization: bearing(token) });

  await refused("delete with a stranger's token", 'forbidden', cache.delete(as('stranger')));
  assert.equal((await cache.readCacheContinuity({ sessionId: 'chat' })).state, 'ready');

  const deleting = cache.delete(as('owner'));
  await Promise.all([
    refused('open while a delete is in flight', 'delete_in_flight', open({ mode: 'resume', sessionId: 'chat' })),
    refused('dispose while a delete is in flight', 'delete_in_flight', cache.dispose()),
  ]);
  report('delete', `cache: ${JSON.stringify(await deleting)}`);
  report('delete', `archive: ${JSON.stringify(await archive.delete({ ...as('owner'), history: true }))}`);
  assert.equal(await store.get('chat'), null);
}

async function eraseAda(hosts, transcripts) {
  const ada = { endUserId: 'ada' };
  const stillOpen = await hosts.open({ ...ada, sessionId: transcripts[0].sessionId });
  const { complete, erased } = await hosts.erase({ ...ada, reason: 'request 81', authorization: bearing('owner') });
  assert.deepEqual([complete, erased.length, stillOpen.signal.aborted], [true, transcripts.length, true]);
  assert.deepEqual(
    [await hosts.store.list(), await hosts.archive.list(ada), await hosts.cache.list(ada)],
    [[], [], []],
  );
  report(
    'erase',
    `ada's ${erased.length} sessions, one of them open, are gone from the store, the archive and the cache`,
  );

  const entry = (await hosts.erasures(ada)).at(-1);
  assert.deepEqual([entry.kind, entry.sessionCount], ['erasure', erased.length]);
  assert.equal((await hosts.shutdown()).status, 'completed');
  report('record', JSON.stringify(entry));
}

async function refused(what, code, call) {
  await assert.rejects(call, { code });
  report('refused', `${what}: ${code}`);
}
