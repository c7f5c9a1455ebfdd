// Takes transcripts through both hosts, a restart, and close → delete → dispose. Each line it prints is checked.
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

try {
  const transcripts = readTranscripts(file);
  const env = { ...process.env, DEMO_KEY: keyHex };
  const firstRun = spawnSync(process.execPath, [beside('first-run.mjs'), root, file], { env, stdio: 'inherit' });
  assert.equal(firstRun.status, 0, 'The first process failed.');
  report('restart', `process ${firstRun.pid} has exited; this is process ${process.pid}`);

  const app = startApp(root, keyHex);
  await checkWhatWasKept(app, transcripts);
  await exportAll(app);
  await resumeChat(app);
  await deleteChat(app);
  await app.cacheHost.dispose();
  await app.archiveHost.dispose();
  report('dispose', `both hosts; the borrowed store still lists ${(await app.store.list()).length} sessions`);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  rmSync(root, { recursive: true, force: true });
}

async function checkWhatWasKept({ store, archiveHost, open }, transcripts) {
  let records = 0;
  for (const { sessionId, input, messages } of transcripts) {
    const session = await open('resume', sessionId);
    assert.equal((await session.closeAsync()).status, 'completed');
    const stored = await store.get(sessionId);
    const system = stored.meta.meta.systemPrompt;
    // A resume answers the calls that a transcript ends without answering; those answers come after it.
    const check = (kept, where) => {
      const givenBack = toOpenAiMessages({ system, messages: kept.slice(0, messages.length) });
      assert.deepEqual(substanceOf(givenBack), substanceOf(input), `${where} differs from the input for ${sessionId}.`);
    };
    assert.deepEqual(stored.messages.slice(0, messages.length), messages);
    check(stored.messages, 'The store');
    check(await archivedMessages(archiveHost, sessionId), 'The archive');
    const verified = await archiveHost.verifyArchive({ sessionId });
    assert.deepEqual(verified.problems, []);
    records += verified.records;
  }
  report('resume', `${transcripts.length} sessions; the store and the archive both give back the input`);
  report('verify', `${records} archive records, every chain intact`);
}

async function archivedMessages(archiveHost, sessionId) {
  const messages = [];
  for (let page = { nextAfterSequence: null }; !page.complete;) {
    page = await archiveHost.readArchiveRecords({ sessionId, afterSequence: page.nextAfterSequence });
    for (const record of page.records) messages.push(...record.messages);
  }
  const withImage = async ({ artifact, ...block }) => {
    const bytes = artifact && (await archiveHost.readArchiveArtifact({ sessionId, artifact }));
    return bytes ? { ...block, data: bytes.toString('base64') } : block;
  };
  for (const message of messages) message.blocks = await Promise.all(message.blocks.map(withImage));
  return messages;
}

async function exportAll({ archiveHost }) {
  const path = join(root, 'export.tar');
  await pipeline(await archiveHost.exportArchive(), createWriteStream(path, { mode: 0o600 }));
  report('export', `a tar of ${statSync(path).size} bytes`);
}

async function resumeChat({ cacheHost, open }) {
  const chat = await open('resume', 'chat', chooseModel().source);
  const greeting = await cacheHost.entries({ sessionId: 'chat' }).get('greeting');
  assert.notEqual(greeting, undefined);
  const { reason, finalText, error } = await chat.run('And now say goodbye.');
  if (error) throw error;
  const { provider } = await cacheHost.readCacheContinuity({ sessionId: 'chat' });
  report('turn', `${reason} after the restart: ${JSON.stringify(finalText)}`);
  report('cache', `entry still there: ${JSON.stringify(greeting)}; prompt cache: ${JSON.stringify(provider)}`);
  await refused('dispose while a session is open', 'sessions_active', cacheHost.dispose());
  assert.equal((await chat.closeAsync()).status, 'completed');
}

async function deleteChat({ store, archiveHost, cacheHost, open }) {
  // The app's backend, called in this process so that no network is needed.
  const backend = createDeleteAuthority({ authorize: ({ token }) => token === 'owner' });
  const fetchImpl = (url, init) => backend(new Request(url, init));
  const as = (token) => ({ sessionId: 'chat', authorization: { token, fetchImpl } });

  await refused("delete with a stranger's token", 'forbidden', cacheHost.delete(as('stranger')));
  assert.equal((await cacheHost.readCacheContinuity({ sessionId: 'chat' })).state, 'ready');

  const deleting = cacheHost.delete(as('owner'));
  await Promise.all([
    refused('open while a delete is in flight', 'delete_in_flight', open('resume', 'chat')),
    refused('dispose while a delete is in flight', 'delete_in_flight', cacheHost.dispose()),
  ]);
  report('delete', `cache: ${JSON.stringify(await deleting)}`);
  report('delete', `archive: ${JSON.stringify(await archiveHost.delete({ ...as('owner'), history: true }))}`);
  assert.equal(await store.get('chat'), null);
}

async function refused(what, code, call) {
  await assert.rejects(call, { code });
  report('refused', `${what}: ${code}`);
}
