import { expect, test } from '@jest/globals';
import { purge } from '../../src/extensions/index.js';
import { runScript } from '../support/fixture-process.js';
import { appOn, everywhere } from '../support/handle.js';

test('a purge that is killed just after the history went is finished in every part', async () => {
  const app = appOn();
  await app.seed('s', 'ada');
  expect((await runScript('__tests__/fixtures/purge-killed.mjs', [app.root]).ended).signal).toBe('SIGKILL');
  expect(await app.stored()).toEqual({ ...everywhere('s'), store: [] });
  const { archive, cache } = app.restart().hosts;
  expect(await purge({ hosts: [archive, cache], pending: true, all: true })).toMatchObject({
    complete: true,
    deleted: ['s'],
  });
  expect(await app.stored()).toEqual(everywhere());
});
