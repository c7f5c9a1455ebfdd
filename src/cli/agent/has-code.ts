import { TansrSdkError, type ErrorCode } from '../../index.js';

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is TansrSdkError {
  return error instanceof TansrSdkError && codes.includes(error.code);
}
