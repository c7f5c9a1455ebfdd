import type { Hosts } from '../../extensions/index.js';
import { TansrSdkError } from '../../index.js';

export function checkHandle(hosts: Hosts, call: string): void {
  if (hosts?.kind !== 'hosts') throw invalid(call, 'takes the handle that createHosts() gives');
}

/** A misspelt `endUserId` would file the conversation under the anonymous user, where no erasure looks for it. */
export function checkRequest(call: string, request: object, more: readonly string[] = []): void {
  if (typeof request !== 'object' || request === null) throw invalid(call, 'needs { sessionId }');
  const known = ['sessionId', 'endUserId', 'authorization', ...more];
  const unknown = Object.keys(request).find((name) => !known.includes(name));
  if (unknown !== undefined) throw invalid(`${call}.${unknown}`, `is not an option. It takes ${known.join(', ')}`);
  const { sessionId } = request as { sessionId?: unknown };
  if (typeof sessionId !== 'string' || sessionId === '')
    throw invalid(`${call}.sessionId`, 'must be a non-empty string');
}

export function invalid(path: string, problem: string): TansrSdkError {
  return new TansrSdkError('invalid_options', `${path} ${problem}.`);
}

export function erasedMeanwhile(): TansrSdkError {
  return new TansrSdkError(
    'session_erased',
    'The conversation was erased, and this would bring some of it back. Nothing was saved. Start a new one.',
  );
}

export function hasCode(error: unknown, ...codes: TansrSdkError['code'][]): boolean {
  return error instanceof TansrSdkError && codes.includes(error.code);
}
