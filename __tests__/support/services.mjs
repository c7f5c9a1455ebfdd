import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import pg from 'pg';

const DEBIAN_POSTGRES = '/usr/lib/postgresql';

/** The program's path. A missing one fails the test by name. */
export function requireProgram(name, debianPackage, moreDirectories = []) {
  const directories = [...process.env.PATH.split(delimiter), ...moreDirectories];
  const path = directories.map((directory) => join(directory, name)).find((candidate) => existsSync(candidate));
  if (!path) throw new Error(`These tests need ${name}. Install it (on Debian: apt-get install ${debianPackage}).`);
  return path;
}

export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/**
 * A real PostgreSQL: `{ url, port, directory, pool(options), halt(), start(), restart(), stop() }`.
 * `halt` is a crash that keeps the data; `stop` ends the server and its pools for good.
 */
export async function startPostgres({ settings = {} } = {}) {
  const versions = existsSync(DEBIAN_POSTGRES) ? readdirSync(DEBIAN_POSTGRES).sort((a, b) => b - a) : [];
  const directories = versions.map((version) => join(DEBIAN_POSTGRES, version, 'bin'));
  const [initdb, postgres] = ['initdb', 'postgres'].map((name) => requireProgram(name, 'postgresql', directories));
  const directory = mkdtempSync(join(tmpdir(), 'tansr-postgres-'));
  // PostgreSQL refuses to run as root.
  const account = process.getuid() === 0 ? { uid: postgresId('-u'), gid: postgresId('-g') } : undefined;
  if (account) chownSync(directory, account.uid, account.gid);
  const options = { ...account, cwd: directory, env: { PATH: process.env.PATH, LC_ALL: 'C' } };
  execFileSync(initdb, ['-D', directory, '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--no-sync'], options);

  const port = await freePort();
  const url = `postgres://postgres@127.0.0.1:${port}/postgres`;
  const all = { listen_addresses: '127.0.0.1', port, unix_socket_directories: '', ...settings };
  const args = ['-D', directory, ...Object.entries(all).flatMap(([name, value]) => ['-c', `${name}=${value}`])];
  const server = await supervise(postgres, args, options, /ready to accept connections/, 'SIGQUIT');
  const pools = [];
  return {
    ...server,
    url,
    port,
    directory,
    pool(poolOptions = {}) {
      const pool = new pg.Pool({ connectionString: url, ...poolOptions }).on('error', () => {});
      pools.push(pool);
      return pool;
    },
    async stop() {
      await server.halt();
      await Promise.all(pools.filter((pool) => !pool.ending).map((pool) => pool.end()));
      rmSync(directory, { recursive: true, force: true });
    },
  };
}

/** A real Redis: `{ url, port, directory, halt(), start(), restart(), stop() }`. It keeps only what SAVE wrote. */
export async function startRedis() {
  const program = requireProgram('redis-server', 'redis-server');
  const directory = mkdtempSync(join(tmpdir(), 'tansr-redis-'));
  const port = await freePort();
  const args = ['--bind', '127.0.0.1', '--port', `${port}`, '--dir', directory, '--save', ''];
  const server = await supervise(program, args, {}, /ready to accept connections/i, 'SIGKILL');
  return {
    ...server,
    url: `redis://127.0.0.1:${port}`,
    port,
    directory,
    async stop() {
      await server.halt();
      rmSync(directory, { recursive: true, force: true });
    },
  };
}

function postgresId(flag) {
  return Number(execFileSync('id', [flag, 'postgres'], { encoding: 'utf8' }));
}

async function supervise(program, args, options, ready, haltSignal) {
  let running;
  const start = async () => {
    if (running) return;
    const child = spawn(program, args, { ...options, stdio: ['ignore', 'pipe', 'pipe'] });
    running = { child, closed: once(child, 'close') };
    let output = '';
    await new Promise((resolve, reject) => {
      const read = (chunk) => {
        output = (output + chunk).slice(-8192);
        if (ready.test(output)) resolve();
      };
      child.stdout.on('data', read);
      child.stderr.on('data', read);
      running.closed.then(() => reject(new Error(`${program} ended before it was ready:\n${output}`)), reject);
    });
  };
  const halt = async () => {
    running?.child.kill(haltSignal);
    await running?.closed;
    running = undefined;
  };
  await start();
  return { start, halt, restart: () => halt().then(start) };
}
