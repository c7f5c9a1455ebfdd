import { CommanderError } from 'commander';
import type { ErrorCode } from '../index.js';
import { safeLine } from './terminal.js';

export const EXIT = { done: 0, failed: 1, usage: 2 } as const;

const KEY_HINT = 'Here the key comes from --key-file, TANSR_KEY or the keyring.';

/** The library's messages name its options; these name the command line's. */
const HINTS: Partial<Record<ErrorCode, string>> = {
  key_missing: KEY_HINT,
  key_mismatch: KEY_HINT,
  key_unavailable: KEY_HINT,
  authorization_not_configured: 'Here the backend is --base-url.',
  unauthorized: 'Here the token comes from TANSR_BACKEND_TOKEN.',
};

/** The library's words for what the command line has other words for. */
const WORDING: readonly (readonly [RegExp, string])[] = [
  [/findHosts\.directory/g, '--dir'],
  [/findHosts\.(store|archive|cache)Directory/g, '--$1-dir'],
  [/findHosts\.baseUrl/g, '--base-url'],
  [/\b\w+\.applicationScopeId\b/g, '--scope'],
  [/\b\w+\.endUserId\b/g, '--end-user'],
  [/\b\w+\.sessionIds?(\[\d+])?/g, 'A session id'],
  [/^\w+\.(reason|replacement|limit|as|archive)\b/, '--$1'],
  [/^\w+\.text\b/, 'The text'],
  [/^rotateKey\b/, 'rotate-key'],
  [/^copyTo\b/, 'copy'],
  [/Name one applicationScopeId/, 'Name one with --scope, or give --default-scope'],
  [/Give it too\./, 'Name it with --store-dir, --archive-dir, --cache-dir or --config.'],
  [/ by that name with `all`/, ' by that name'],
  [/\bforgetPart\(\)/g, '`tansr-hosts forget-part`'],
  [/\bCall delete\(\) again/, 'Run `tansr-hosts purge`'],
  [/\babandonDelete\(\)/g, '`tansr-hosts abandon-delete`'],
  [/\b(holds|erasures|list|verify|repair|purge|erase)\(\)/g, '`tansr-hosts $1`'],
];

/** As the library's errors are. Its class is not used, since `--help` would then load the library. */
export function commandError(code: ErrorCode, message: string): Error {
  return Object.assign(new Error(message), { code });
}

/** Ends the command with status 2. */
export function usageError(message: string): Error {
  return commandError('invalid_options', message);
}

/** The library's errors pass through. Of the system's, only the code is quoted. */
export function fileError(error: unknown, what: string, nextStep: string): unknown {
  return isOurs(error) ? error : commandError('storage_failed', `${what} (${codeOf(error) ?? 'unknown'}). ${nextStep}`);
}

/** The system's codes are in capitals. */
function isOurs(error: unknown): boolean {
  return /^[a-z_]+$/.test(codeOf(error) ?? '');
}

/** The library's, such as `session_busy`, or the system's, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === 'string' ? code : undefined;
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
  } else if (codeOf(error) !== 'EPIPE') {
    process.stderr.write(`tansr-hosts: ${safeLine(describeError(error))}\n`);
    process.exitCode = codeOf(error) === 'invalid_options' ? EXIT.usage : EXIT.failed;
  }
}

export function describeError(error: unknown): string {
  const { message = String(error) } = (error ?? {}) as Partial<Error>;
  if (!isOurs(error)) return message;
  const code = codeOf(error) as ErrorCode;
  const reworded = WORDING.reduce((text, [words, ours]) => text.replace(words, ours), message);
  return [reworded, HINTS[code], `[${code}]`].filter(Boolean).join(' ');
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
