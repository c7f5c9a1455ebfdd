import { randomBytes } from 'node:crypto';
import { hasCode, TansrSdkError } from '../errors.js';
import { checkOptions, identifier } from '../input/options.js';
import { processWide } from '../input/process-wide.js';
import { Budget } from '../lifecycle/budget.js';
import { Serial } from '../lifecycle/serial.js';
import { KEY_BYTES, type KeyProvider } from './key-source.js';
import { callKeyring, type KeyringCall } from './keyring-call.js';

export interface KeyringKeyOptions {
  /** Default `'keyring'`. Another id is another key. */
  readonly id?: string;
  /** The name that the keyring shows. Default `'tansr-sdk'`. */
  readonly service?: string;
}

const KEYRING_TIMEOUT_MS = 15_000;
const PASS_A_KEY = 'pass your own: `key: { id, bytes }`, with 32 random bytes from your secret store';

/** Two media that share a `storeId` do not share a lock. */
const creating = processWide('keyring entries', () => new Serial<string>());

/** A random key for each medium, kept in the OS keyring. Nothing is touched until a medium needs the key. */
export function keyringKey(options?: KeyringKeyOptions): KeyProvider {
  checkOptions('keyringKey', options, { id: identifier, service: identifier });
  const { id = 'keyring', service = 'tansr-sdk' } = options ?? {};
  const entryOf = (storeId: string): KeyringCall => ({
    service,
    account: `${encodeURIComponent(storeId)}/${encodeURIComponent(id)}`,
  });
  return {
    id,
    load: (storeId) => read(entryOf(storeId), new Budget({ timeoutMs: KEYRING_TIMEOUT_MS })),
    create(storeId) {
      const entry = entryOf(storeId);
      const budget = new Budget({ timeoutMs: KEYRING_TIMEOUT_MS });
      return creating.run(entry.account, async () => (await read(entry, budget)) ?? write(entry, budget));
    },
  };
}

async function read(entry: KeyringCall, budget: Budget): Promise<Uint8Array | undefined> {
  const stored = await ask(entry, budget);
  if (stored === null) return undefined;
  const text = Buffer.from(stored).toString();
  const key = Buffer.from(text, 'base64');
  if (key.length === KEY_BYTES && key.toString('base64') === text) return key;
  throw new TansrSdkError(
    'key_mismatch',
    `The keyring's entry ${JSON.stringify(entry.account)} of ${JSON.stringify(entry.service)} is not a key of ours, ` +
      `and was left as it is. Restore it, or ${PASS_A_KEY}.`,
  );
}

async function write(entry: KeyringCall, budget: Budget): Promise<Uint8Array> {
  // As text, because some Secret Service providers keep nothing else.
  await ask({ ...entry, secret: [...Buffer.from(randomBytes(KEY_BYTES).toString('base64'))] }, budget);
  // Nothing may be sealed with a key that the keyring does not give back.
  const kept = await read(entry, budget);
  if (!kept) throw unavailable('did not keep the new key');
  return kept;
}

async function ask(call: KeyringCall, budget: Budget): Promise<readonly number[] | null> {
  try {
    return await callKeyring(call, budget);
  } catch (cause) {
    if (hasCode(cause, 'runtime_unsupported')) throw cause;
    const problem = budget.spent ? `did not answer within ${KEYRING_TIMEOUT_MS / 1000} s` : 'is missing or locked';
    throw unavailable(problem, cause);
  }
}

function unavailable(problem: string, cause?: unknown): TansrSdkError {
  return new TansrSdkError('key_unavailable', `The OS keyring ${problem}. Start and unlock it, or ${PASS_A_KEY}.`, {
    cause,
  });
}
