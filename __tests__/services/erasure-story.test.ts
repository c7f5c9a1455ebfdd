import { execFileSync } from 'node:child_process';
import { afterAll, beforeAll } from '@jest/globals';
import { testErasureStory } from '../support/erasure-story.js';
import { requireProgram, startPostgres, startRedis } from '../support/services.mjs';

let postgres, redis;

beforeAll(async () => {
  [postgres, redis] = [await startPostgres({ settings: { fsync: 'off' } }), await startRedis()];
  for (const name of ['live', 'backup', 'restored', 'later_backup'])
    await postgres.pool().query(`CREATE DATABASE ${name}`);
});
afterAll(() => Promise.all([postgres?.stop(), redis?.stop()]));

const urlOf = (name) => postgres.url.replace(/postgres$/, name);
const run = (program, debianPackage, args, input) =>
  execFileSync(requireProgram(program, debianPackage), args, { input, maxBuffer: 2 ** 28 });
const dumpOf = (name) => run('pg_dump', 'postgresql-client', [urlOf(name)]);

testErasureStory({
  place: (name) => ({ postgresUrl: urlOf(name), ...(!name.endsWith('backup') && { redisUrl: redis.url }) }),
  bytesOf: dumpOf,
  dump(name) {
    const input = dumpOf(name);
    return () => run('psql', 'postgresql-client', ['-X', '-v', 'ON_ERROR_STOP=1', urlOf('restored')], input);
  },
  sharedKeys: () =>
    String(run('redis-cli', 'redis-tools', ['-u', redis.url, '--scan']))
      .split('\n')
      .filter(Boolean),
});
