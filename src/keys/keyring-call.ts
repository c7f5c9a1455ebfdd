import { basename } from 'node:path';
import { findKeyring, loadKeyring } from '../input/native.js';
import { spentError, type Budget } from '../lifecycle/budget.js';

/** Reads one entry, or with `secret` writes it. */
export interface KeyringCall {
  readonly service: string;
  readonly account: string;
  readonly secret?: readonly number[];
}

/** Otherwise Linux falls back to the kernel's keyring, which is lost at reboot. */
const PERSISTENT = { linux: { store: 'secret-service' } } as const;

/** The call comes on stdin, because any user can read a command line. */
const HELPER = `
const { path, options, service, account, secret } = JSON.parse(require('node:fs').readFileSync(0, 'utf8'));
try {
  const entry = new (require(path).Entry)(service, account, options);
  const stored = secret ? entry.setSecret(Uint8Array.from(secret)) : entry.getSecret();
  process.stdout.write(JSON.stringify({ stored: stored ? Array.from(stored) : null }));
} catch (error) {
  process.stdout.write(JSON.stringify({ error: error.message }));
}`;

/**
 * The entry's bytes, or `null`. A native call that hangs cannot be cancelled and keeps its process from exiting, so it
 * runs in a short-lived one. Electron and single-file programs would start the app again, so they call in process.
 */
export async function callKeyring(call: KeyringCall, budget: Budget): Promise<readonly number[] | null> {
  if (budget.spent) throw spentError('The keyring', budget.spent);
  if (/^node(js)?[-\d]*(\.exe)?$/i.test(basename(process.execPath))) return callInHelper(call, budget);
  const { AsyncEntry } = await loadKeyring();
  const entry = new AsyncEntry(call.service, call.account, PERSISTENT);
  const answer = call.secret ? entry.setSecret(Uint8Array.from(call.secret)).then(() => null) : entry.getSecret();
  return (await budget.race('The keyring', answer)) ?? null;
}

async function callInHelper(call: KeyringCall, budget: Budget): Promise<readonly number[] | null> {
  const { execFile } = await import('node:child_process');
  const path = await findKeyring();
  // The app's preloads and inspector are not for the helper.
  const env = { ...process.env, NODE_OPTIONS: '' };
  let stopWatching = (): void => {};
  const output = await new Promise<string>((resolve, reject) => {
    const helper = execFile(
      process.execPath,
      ['--input-type=commonjs', '--eval', HELPER],
      { env, windowsHide: true },
      (error, stdout) => (error ? reject(error) : resolve(stdout)),
    );
    stopWatching = budget.onSpent(() => helper.kill('SIGKILL'));
    // A helper that died early is reported by its exit.
    helper.stdin?.on('error', () => {}).end(JSON.stringify({ ...call, path, options: PERSISTENT }));
  }).finally(() => stopWatching());
  const reply = JSON.parse(output) as { stored: number[] | null } | { error: string };
  if ('error' in reply) throw new Error(reply.error);
  return reply.stored;
}
