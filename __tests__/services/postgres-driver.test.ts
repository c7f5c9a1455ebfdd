import { setTimeout } from 'node:timers/promises';
import { afterAll, beforeAll, expect, jest, test } from '@jest/globals';
import { createPostgresStorage } from '../../src/postgres.js';
import { collect } from '../support/basics.js';
import { startPostgres } from '../support/services.mjs';

let postgres, pool;
let schemas = 0;

beforeAll(async () => {
  // The setting that loses acknowledged commits in a crash, unless the driver overrides it.
  postgres = await startPostgres({ settings: { synchronous_commit: 'off', wal_writer_delay: '10s' } });
  pool = postgres.pool();
});
afterAll(() => postgres?.stop());

const newSchema = () => `test_${(schemas += 1)}`;
const driverOn = (schema, options = {}) => createPostgresStorage({ pool, schema, ...options }).driver('store');
const lines = (...texts) => texts.map((text) => Buffer.from(text));
const textsOf = async (batches) => (await collect(batches)).flat().map(({ bytes }) => bytes.toString());
const logOf = async (driver, id = 's') => textsOf((await driver.read(id)).forwards(1));
const longLog = (count, fill) => Array.from({ length: count }, (_, index) => `${index + 1} `.padEnd(2000, fill));

async function created(options = {}, texts = ['one']) {
  const schema = newSchema();
  const driver = driverOn(schema, options);
  const lease = await driver.lease('s');
  await lease.create('header', [lines(...texts)]);
  return { schema, driver, lease };
}

/** The real pool, except that `interpose` may take over the next statement that matches. */
function unreliablePool() {
  let next;
  return {
    interpose: (pattern, run) => (next = { pattern, run }),
    query(config) {
      if (!next?.pattern.test(config.text)) return pool.query(config);
      const { run } = next;
      next = undefined;
      return run(() => pool.query(config));
    },
  };
}

const cut = () => Promise.reject(new Error('Connection terminated unexpectedly'));

test('readers create nothing, not even the schema', async () => {
  const schema = newSchema();
  const driver = driverOn(schema);
  const results = [driver.readMedium(), driver.list(), driver.stat('s'), driver.read('s'), driver.readBlob('s', 'b')];
  expect(await Promise.all(results)).toEqual([undefined, [], undefined, undefined, undefined]);
  expect((await pool.query('SELECT FROM pg_namespace WHERE nspname = $1', [schema])).rowCount).toBe(0);
});

test.each(['read\\ committed', 'serializable'])(
  'replicas that start together share one schema and change the medium in turn, under %s',
  async (isolation) => {
    const schema = newSchema();
    const options = `-c default_transaction_isolation=${isolation}`;
    const drivers = Array.from({ length: 8 }, () => driverOn(schema, { pool: postgres.pool({ max: 1, options }) }));
    const count = (driver) => async (current) => `${Number(current ?? 0) + 1 + (await driver.list()).length}`;
    await Promise.all(drivers.map((driver) => driver.updateMedium(count(driver))));
    expect(await drivers[0].readMedium()).toBe('8');
  },
);

test('a role that may not create schemas can use one that it was given', async () => {
  await pool.query('CREATE ROLE app LOGIN; CREATE SCHEMA given AUTHORIZATION app');
  const driver = driverOn('given', {
    pool: postgres.pool({ connectionString: postgres.url.replace('postgres@', 'app@') }),
  });
  await driver.updateMedium(async () => 'medium');
  expect(await driver.readMedium()).toBe('medium');
});

test('a newer schema is refused', async () => {
  const { schema, lease } = await created();
  await lease.release();
  await pool.query(`UPDATE ${schema}.journal_format SET version = version + 1`);
  await expect(driverOn(schema).list()).rejects.toMatchObject({ code: 'format_unsupported' });
  await expect(driverOn(schema).lease('s')).rejects.toMatchObject({ code: 'format_unsupported' });
});

test('a long log reads in bounded batches, either way and from any record', async () => {
  const texts = longLog(3000, 'x');
  const { driver, lease } = await created({}, texts);
  const log = await driver.read('s');
  expect(log.version).toBe(lease.version);
  await lease.append(3001, lines('later'));
  const batches = await collect(log.forwards(1));
  expect(Math.max(...batches.map((batch) => batch.length * 2000))).toBeLessThan(1.1 * 2 ** 20);
  expect(await textsOf(batches)).toEqual(texts);
  expect(await textsOf(log.forwards(2999))).toEqual(texts.slice(-2));
  expect(await textsOf(log.backwards(Infinity))).toEqual(texts.toReversed());
  expect(await textsOf(log.backwards(3))).toEqual([texts[1], texts[0]]);
  expect((await driver.stat('s')).sizeBytes).toBe(3000 * 2000 + 5);
  await lease.release();
});

test('a reader whose log is replaced gives the old one whole, or fails', async () => {
  const { driver, lease } = await created();
  const short = await driver.read('s');
  await lease.replace([lines(...longLog(300, 'x'))]);
  const long = await driver.read('s');
  await lease.replace([lines(...longLog(300, 'y'))]);
  expect(await textsOf(short.forwards(1))).toEqual(['one']);
  await expect(textsOf(long.forwards(1))).rejects.toThrow(/rewritten or deleted/);
  await lease.release();
});

test('a missing last row reads as damage, not as a shorter log', async () => {
  const { schema, driver, lease } = await created({}, ['one', 'two']);
  await pool.query(`DELETE FROM ${schema}.journal_lines WHERE sequence = 2`);
  expect(await logOf(driver)).toEqual(['one', '']);
  await lease.release();
});

test('a create or replace that fails half-way changes nothing', async () => {
  const { driver, lease } = await created();
  async function* failing() {
    yield lines(...longLog(1000, 'x'));
    throw new Error('source failed');
  }
  await expect(lease.replace(failing())).rejects.toThrow('source failed');
  const other = await driver.lease('new');
  await expect(other.create('header', failing())).rejects.toThrow('source failed');
  expect([await logOf(driver), await driver.stat('new')]).toEqual([['one'], undefined]);
  await Promise.all([lease.release(), other.release()]);
});

test('remove keeps the intent, and without one no row is left', async () => {
  const { schema, driver, lease } = await created();
  await lease.writeBlob('blob', Uint8Array.of(9, 0, 1).subarray(1), true);
  expect([...(await driver.readBlob('s', 'blob'))]).toEqual([0, 1]);
  expect(await driver.listBlobs('s')).toMatchObject([{ name: 'blob', sizeBytes: 2 }]);
  await lease.writeIntent('intent');
  await lease.remove();
  expect(await driver.list()).toMatchObject([{ header: undefined, intent: 'intent', sizeBytes: 0 }]);
  await lease.writeIntent(undefined);
  await lease.release();
  for (const table of ['sessions', 'lines', 'blobs']) {
    expect((await pool.query(`SELECT FROM ${schema}.journal_${table}`)).rowCount).toBe(0);
  }
});

test('owners do not see each other', async () => {
  const { schema, lease } = await created();
  const archive = createPostgresStorage({ pool, schema }).driver('archive');
  expect([await archive.list(), await archive.read('s')]).toEqual([[], undefined]);
  await lease.release();
});

test('an append is one statement, and one whose answer was lost is not stored twice', async () => {
  const unreliable = unreliablePool();
  const { driver, lease } = await created({ pool: unreliable, leaseMs: 600_000 });
  unreliable.interpose(/journal_append/, (send) => send().then(cut));
  await expect(lease.append(2, lines('two', 'three'))).rejects.toThrow('terminated');
  const query = jest.spyOn(unreliable, 'query');
  await lease.append(2, lines('two'));
  expect(query).toHaveBeenCalledTimes(1);
  expect(await logOf(driver)).toEqual(['one', 'two']);
  expect((await driver.stat('s')).sizeBytes).toBe(6);
  await lease.release();
});

test('a write that was given up on cannot land later', async () => {
  const unreliable = unreliablePool();
  const { driver, lease } = await created({ pool: unreliable });
  let arrive;
  const delay = (send) => ((arrive = send), cut());
  unreliable.interpose(/journal_append/, delay);
  await expect(lease.append(2, lines('late'))).rejects.toThrow('terminated');
  await lease.append(2, lines('two', 'three'));
  await arrive();
  expect(await logOf(driver)).toEqual(['one', 'two', 'three']);

  unreliable.interpose(/journal_swap/, delay);
  await expect(lease.replace([lines('late')])).rejects.toThrow('terminated');
  expect(await logOf(driver)).toEqual(['one', 'two', 'three']);
  await expect(arrive()).rejects.toThrow('lease is lost');
  await lease.release();
});

/** Sessions of one storage, each with one line. */
async function several(count, options = {}) {
  const schema = newSchema();
  const storage = createPostgresStorage({ pool, schema, leaseMs: 600_000, ...options });
  const sessions = [];
  for (let index = 0; index < count; index += 1) {
    const driver = storage.driver(['store', 'archive', 'cache'][index % 3]);
    const lease = await driver.lease(`s${index}`);
    await lease.create('header', [lines('one')]);
    sessions.push({ lease, log: () => logOf(driver, `s${index}`) });
  }
  const appendAll = () => sessions.map(({ lease }, index) => lease.append(2, lines(`a${index}`, `bb${index}`)));
  const expectAppended = async (...but) => {
    for (const [index, { log }] of sessions.entries())
      expect(await log()).toEqual(but.includes(index) ? ['one'] : ['one', `a${index}`, `bb${index}`]);
  };
  const release = () => Promise.all(sessions.map(({ lease }) => lease.release()));
  return { schema, sessions, appendAll, expectAppended, release };
}

test('the waiting appends of all parts and sessions are one statement, which survives a crash of the server', async () => {
  const counted = unreliablePool();
  const { appendAll, expectAppended, release } = await several(30, { pool: counted });
  const query = jest.spyOn(counted, 'query');
  await Promise.all(appendAll());
  expect(query).toHaveBeenCalledTimes(1);
  await postgres.restart();
  pool = postgres.pool();
  await expectAppended();
  await release();
});

test('among shared appends, a lost lease fails only its own, and a locked row delays only its own', async () => {
  const { schema, sessions, appendAll, expectAppended, release } = await several(4);
  const table = `${schema}.journal_sessions`;
  await pool.query(`UPDATE ${table} SET fence = fence + 1 WHERE key = $1`, [sessions[0].lease.key]);
  const locker = await pool.connect();
  await locker.query('BEGIN');
  await locker.query(`SELECT FROM ${table} WHERE key = $1 FOR UPDATE`, [sessions[1].lease.key]);
  const [lost, locked, ...others] = appendAll();
  await Promise.all([expect(lost).rejects.toMatchObject({ code: 'lease_lost' }), ...others]);
  await expectAppended(0, 1);
  await locker.query('COMMIT');
  locker.release();
  await locked;
  await expectAppended(0);
  await release();
});

test('an append that the server refuses takes no other with it', async () => {
  const { schema, appendAll, expectAppended, release } = await several(3);
  await pool.query(`ALTER TABLE ${schema}.journal_lines ADD CHECK (bytes <> 'bb1')`);
  const outcomes = await Promise.allSettled(appendAll());
  expect(outcomes.map(({ status }) => status)).toEqual(['fulfilled', 'rejected', 'fulfilled']);
  await expectAppended(1);
  await release();
});

test('shared appends whose answer was lost all fail, and none is stored twice', async () => {
  const unreliable = unreliablePool();
  const { appendAll, expectAppended, release } = await several(3, { pool: unreliable });
  unreliable.interpose(/journal_append/, (send) => send().then(cut));
  await Promise.all(appendAll().map((append) => expect(append).rejects.toThrow('terminated')));
  await Promise.all(appendAll());
  await expectAppended();
  await release();
});

test('statements that hang on dead connections hold up no later append', async () => {
  const unreliable = unreliablePool();
  const { sessions, release } = await several(4, { pool: unreliable });
  for (const { lease } of sessions.slice(0, 3)) {
    await new Promise((sent) => {
      unreliable.interpose(/journal_append/, () => new Promise(() => sent()));
      void lease.append(2, lines('never'));
    });
  }
  await sessions[3].lease.append(2, lines('two'));
  expect(await sessions[3].log()).toEqual(['one', 'two']);
  await release();
});

test('a lease whose answer was lost is given back', async () => {
  const unreliable = unreliablePool();
  const driver = driverOn(newSchema(), { pool: unreliable });
  unreliable.interpose(/^SELECT .*journal_take/, (send) => send().then(cut));
  await expect(driver.lease('s')).rejects.toThrow('terminated');
  const lease = await driver.lease('s');
  expect(lease).toBeDefined();
  await lease.release();
});

test('once an expired lease is taken over, every write of its holder is refused', async () => {
  const { schema, driver, lease } = await created({ leaseMs: 600_000 });
  expect(await driverOn(schema).lease('s')).toBeUndefined();
  await pool.query(`UPDATE ${schema}.journal_sessions SET expires_at = now()`);
  const successor = await driverOn(schema).lease('s');
  const writes = [
    () => lease.append(2, lines('x')),
    () => lease.replace([]),
    () => lease.create('x', []),
    () => lease.writeHeader('x'),
    () => lease.writeIntent('x'),
    () => lease.writeBlob('x', Buffer.of(1), false),
    () => lease.removeBlob('x'),
    () => lease.touch(),
    () => lease.remove(),
  ];
  for (const write of writes) await expect(write()).rejects.toMatchObject({ code: 'lease_lost' });
  await lease.release();
  await successor.append(2, lines('two'));
  expect(await logOf(driver)).toEqual(['one', 'two']);
  await successor.release();
});

test('all leases are renewed in one statement, with no connection held and none after the last release', async () => {
  const single = postgres.pool({ max: 1 });
  const schema = newSchema();
  const driver = driverOn(schema, { pool: single, leaseMs: 300 });
  const leases = await Promise.all(Array.from({ length: 50 }, (_, index) => driver.lease(`s${index}`)));
  await pool.query(`UPDATE ${schema}.journal_sessions SET expires_at = 'epoch'`);
  const renewed = `SELECT count(DISTINCT xmin::text)::int AS writers, bool_and(expires_at > 'epoch') AS whole
    FROM ${schema}.journal_sessions`;
  while (!(await pool.query(renewed)).rows[0].whole) await setTimeout(20);
  expect((await pool.query(renewed)).rows[0].writers).toBe(1);
  await Promise.all(leases.map((lease) => lease.release()));
  const query = jest.spyOn(single, 'query');
  await setTimeout(300);
  expect(query).not.toHaveBeenCalled();
});

test('acknowledged appends survive a crash of the server, and so does a lease that nobody took', async () => {
  const { driver, lease } = await created({ leaseMs: 100 });
  await lease.append(2, lines('two'));
  await postgres.halt();
  await expect(lease.append(3, lines('lost'))).rejects.toThrow();
  await setTimeout(200);
  await postgres.start();
  await lease.append(3, lines('three'));
  expect(await logOf(driver)).toEqual(['one', 'two', 'three']);
  await lease.release();
});
