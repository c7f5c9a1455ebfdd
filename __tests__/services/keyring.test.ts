import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants, copyFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterEach, expect, test } from '@jest/globals';
import { filesBelow, temporaryDirectory } from '../support/basics.js';
import { requireProgram } from '../support/services.mjs';

const run = promisify(execFile);
const fixture = fileURLToPath(new URL('../fixtures/keyring-store.mjs', import.meta.url));
const children = [];

afterEach(logOut);

async function logOut() {
  for (const { child, exited } of children.splice(0).reverse()) {
    child.kill('SIGKILL');
    await exited;
  }
}

function start(program, args, env) {
  const child = spawn(program, args, { env, stdio: ['pipe', 'pipe', 'ignore'] });
  children.push({ child, exited: once(child, 'exit') });
  return child;
}

/** The environment of a login session that has no bus yet, and so no keyring. */
function environment(home = temporaryDirectory()) {
  const runtime = temporaryDirectory();
  const bus = `unix:path=${join(runtime, 'bus')}`;
  return { PATH: process.env.PATH, HOME: home, XDG_RUNTIME_DIR: runtime, DBUS_SESSION_BUS_ADDRESS: bus };
}

function appIn(env, node = process.execPath) {
  return async (...args) => JSON.parse((await run(node, [fixture, ...args], { env })).stdout);
}

async function logIn(home?) {
  const env = environment(home);
  const busArgs = ['--session', '--nofork', '--print-address', `--address=${env.DBUS_SESSION_BUS_ADDRESS}`];
  const bus = start(requireProgram('dbus-daemon', 'dbus'), busArgs, env);
  await once(bus.stdout, 'data');
  const keyringArgs = ['--foreground', '--unlock', '--components=secrets'];
  start(requireProgram('gnome-keyring-daemon', 'gnome-keyring'), keyringArgs, env).stdin.end('password');
  const ask = ['--session', '--print-reply', '--dest=org.freedesktop.DBus', '/', 'org.freedesktop.DBus.ListNames'];
  const send = requireProgram('dbus-send', 'dbus');
  while (!(await run(send, ask, { env })).stdout.includes('org.freedesktop.secrets')) await setTimeout(20);
  return { env, bus, app: appIn(env) };
}

test('the key survives a new login session, and nothing readable is on disk', async () => {
  const dir = temporaryDirectory();
  const first = await logIn();
  expect(await first.app(dir, 'create', 'a')).toBe('private a');
  const [key] = await first.app(dir, 'edit', 'nothing');
  await logOut();
  expect(await (await logIn(first.env.HOME)).app(dir, 'titles')).toEqual(['private a']);
  const stored = Buffer.concat([...filesBelow(dir).values()]);
  expect([stored.includes('private'), stored.includes(key)]).toEqual([false, false]);
});

test('a program that is not named node, as under Electron, finds the same key in process', async () => {
  const dir = temporaryDirectory();
  const program = join(temporaryDirectory(), 'app');
  copyFileSync(process.execPath, program, constants.COPYFILE_FICLONE);
  const { env, app } = await logIn();
  // Some builds of Node find their libraries relative to the program.
  const renamed = appIn({ ...env, LD_LIBRARY_PATH: join(process.execPath, '../../lib') }, program);
  expect(await renamed(dir, 'create', 'a')).toBe('private a');
  expect(await app(dir, 'titles')).toEqual(['private a']);
});

test('processes that start at once agree on one key', async () => {
  const dir = temporaryDirectory();
  const { app } = await logIn();
  await Promise.all(['a', 'b', 'c'].map((id) => app(dir, 'create', id)));
  expect(await app(dir, 'titles')).toEqual(['private a', 'private b', 'private c']);
  expect(await app(dir, 'edit', 'nothing')).toHaveLength(1);
});

test.each([
  ['forget', 'key_missing', []],
  ['not a key', 'key_mismatch', ['not a key']],
])('after the edit "%s" a write is %s, and neither the keyring nor the store changes', async (edit, code, left) => {
  const dir = temporaryDirectory();
  const { app } = await logIn();
  await app(dir, 'create', 'a');
  await app(dir, 'edit', edit);
  const before = filesBelow(dir);
  expect(await app(dir, 'create', 'b')).toMatchObject({ code });
  expect(await app(dir, 'edit', 'nothing')).toEqual(left);
  expect(filesBelow(dir)).toEqual(before);
});

test('another id is another key, to which a store can rotate', async () => {
  const dir = temporaryDirectory();
  const { app } = await logIn();
  await app(dir, 'create', 'a');
  expect(await app(dir, 'rotate', '', 'next,keyring')).toBe(true);
  expect(await app(dir, 'titles', '', 'next')).toEqual(['private a']);
  expect(await app(dir, 'titles')).toMatchObject({ code: 'key_mismatch' });
});

test('without a keyring nothing is written, and the error says how to pass a key', async () => {
  const parent = temporaryDirectory();
  expect(await appIn(environment())(join(parent, 'store'), 'create', 'a')).toEqual({
    code: 'key_unavailable',
    message: expect.stringContaining('key: { id, bytes }'),
  });
  expect(readdirSync(parent)).toEqual([]);
});

test('a keyring that hangs is key_unavailable, and the program still exits', async () => {
  const dir = temporaryDirectory();
  const { app, bus } = await logIn();
  bus.kill('SIGSTOP');
  expect(await app(dir, 'create', 'a')).toMatchObject({ code: 'key_unavailable' });
  expect(readdirSync(dir)).toEqual([]);
});
