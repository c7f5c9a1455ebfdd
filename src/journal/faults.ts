import { hasCode, systemCodeOf, TansrSdkError, toSdkError, type ErrorCode } from '../errors.js';
import type { LogOwner } from './driver.js';

export const CORRUPTED: Readonly<Record<LogOwner, ErrorCode>> = {
  store: 'session_store_corrupted',
  archive: 'archive_corrupted',
  cache: 'cache_corrupted',
};

/** `what` names the place: a file, a record, a byte. */
export function corrupted(owner: LogOwner, what: string): TansrSdkError {
  return new TansrSdkError(
    CORRUPTED[owner],
    `The ${owner} is damaged: ${what}. It was left as it is. Restore it from a backup, or see \`tansr-hosts repair\`.`,
  );
}

export function storageFailed(owner: LogOwner, error: unknown): TansrSdkError {
  const nextStep = 'Check the free space, the permissions or the database, then try again.';
  return toSdkError(error, 'storage_failed', `The ${owner} could not be read or written`, nextStep);
}

/** Turns a driver's foreign errors into ours. */
export async function guarded<T>(owner: LogOwner, operation: () => Promise<T>): Promise<T> {
  try {
    return await operation();
  } catch (error) {
    throw storageFailed(owner, error);
  }
}

/** `undefined` where `read` meets damage. */
export async function untilDamage<T>(read: () => Promise<T>): Promise<T | undefined> {
  try {
    return await read();
  } catch (error) {
    if (hasCode(error, ...Object.values(CORRUPTED))) return undefined;
    throw error;
  }
}

export function isDiskFull(error: unknown): boolean {
  return ['ENOSPC', 'EDQUOT', '53100'].includes(systemCodeOf((error as Error | undefined)?.cause) ?? '');
}

export function leaseLost(): TansrSdkError {
  return new TansrSdkError(
    'lease_lost',
    'This writer no longer holds the session: it was closed, forced, moved or taken over. Resume the session to go on.',
  );
}

/** The process that has a session open. */
export interface OpenIn {
  readonly hostname: string;
  readonly pid: number;
}

export function sessionBusy(openIn?: OpenIn): TansrSdkError {
  const where = openIn ? `in process ${openIn.pid} on ${openIn.hostname}` : 'elsewhere, in this process or another';
  const message = `The session is open ${where}. Close and drain it there, then try again.`;
  return Object.assign(new TansrSdkError('session_busy', message), openIn && { openIn });
}

export function sessionNotFound(): TansrSdkError {
  return new TansrSdkError('session_not_found', 'There is no such session. Check its id, or create it first.');
}
