import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { transcripts } from '../../scripts/transcripts.mjs';
import { fromOpenAiMessages } from '../../src/index.js';
import { scriptedModel } from '../../src/testing/index.js';
import { app, cliJson, keyText } from '../cli/operator.js';
import { temporaryDirectory, testKey } from '../support/basics.js';

console.info(`Replaying ${transcripts.name}: ${transcripts.path}`);

test(`${transcripts.name} survive import, export, GNU tar, import under another key, and resume`, async () => {
  const lines = readFileSync(transcripts.path, 'utf8').trim().split('\n');
  const here = temporaryDirectory();
  const { imported } = await cliJson(['import', transcripts.path, '--dir', here]);
  expect(imported).toHaveLength(lines.length);

  const [exported, repacked] = ['export.tar', 'repacked.tgz'].map((name) => join(temporaryDirectory(), name));
  await cliJson(['export', '-o', exported, '--dir', here]);
  const inTree = { cwd: temporaryDirectory(), encoding: 'utf8' };
  expect(execFileSync('tar', ['--version'], inTree)).toContain('GNU tar');
  execFileSync('tar', ['-xf', exported], inTree);
  const checked = execFileSync('sha256sum', ['-c', '--strict', 'SHA256SUMS'], inTree);
  expect(checked.match(/transcript\.md: OK/g)).toHaveLength(lines.length);
  execFileSync('tar', ['-czf', repacked, '.'], inTree);

  const there = app({ key: testKey(2) });
  const result = await cliJson(['import', repacked, '--dir', there.dir], { env: { TANSR_KEY: keyText(2) } });
  expect(result.imported.toSorted()).toEqual(imported.toSorted());

  for (const [index, sessionId] of imported.entries()) {
    const { system, messages } = fromOpenAiMessages(JSON.parse(lines[index]).messages);
    const { records } = await there.archiveHost.readArchiveRecords({ sessionId });
    expect(records.flatMap((record) => record.messages)).toEqual(messages);
    const client = scriptedModel(['Noted.']);
    const session = await there.archiveHost.open({ mode: 'resume', sessionId, session: { client } });
    expect(session.messages()).toEqual(messages);
    await session.run('One more thing.');
    expect(client.requests[0].system).toBe(system);
    expect((await session.closeAsync()).status).toBe('completed');
  }
});
