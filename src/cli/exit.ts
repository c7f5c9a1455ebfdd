import { CommanderError } from 'commander';
import { systemCodeOf, TansrSdkError, type ErrorCode } from '../errors.js';
import { safeLine } from './terminal.js';

export const EXIT = { done: 0, failed: 1, usage: 2 } as const;

const KEY_HINT = 'Here the key comes from --key-file, TANSR_KEY or the keyring.';

/** The library's messages name its options; these name the command line's. */
const HINTS: Partial<Record<ErrorCode, string>> = {
  key_missing: KEY_HINT,
  key_mismatch: KEY_HINT,
  key_unavailable: KEY_HINT,
  authorization_not_configured: 'Here the backend is --base-url.',
  unauthorized: 'Here the token comes from TANSR_TOKEN.',
  delete_pending: '`tansr-hosts purge` finishes it; `abandon-delete` withdraws an unconfirmed one.',
};

/** Ends the command with status 2. */
export function usageError(message: string): TansrSdkError {
  return new TansrSdkError('invalid_options', message);
}

let lastReported: unknown;

/** Says what went wrong on standard error, and sets the exit status. */
export function reportFailure(error: unknown): void {
  // A failed write reaches us twice: from the stream, and from the command that was writing.
  if (error === lastReported) return;
  lastReported = error;
  if (error instanceof CommanderError) {
    // Commander has printed its message, or the help.
    process.exitCode = error.exitCode === 0 ? EXIT.done : EXIT.usage;
  } else if (systemCodeOf(error) !== 'EPIPE') {
    process.stderr.write(`tansr-hosts: ${safeLine(describeError(error))}\n`);
    process.exitCode = systemCodeOf(error) === 'invalid_options' ? EXIT.usage : EXIT.failed;
  }
}

export function describeError(error: unknown): string {
  if (!(error instanceof TansrSdkError)) return error instanceof Error ? error.message : String(error);
  return [error.message, HINTS[error.code], `[${error.code}]`].filter(Boolean).join(' ');
}

/** A reader that has gone is no failure, and the command still gets to close what it has open. */
export function watchOutput(): void {
  process.stdout.on('error', reportFailure);
  process.stderr.on('error', () => {});
}

/** For when someone else's code may hold handles that we cannot close. The outcome is reported first. */
export function exitOnceWritten(): void {
  setImmediate(() => process.stdout.write('', () => process.stderr.write('', () => process.exit())));
}
