/** Programs match these; `docs/reference/errors.md` says what to do about each. */
export type ErrorCode =
  // Input
  | 'invalid_options'
  | 'limit_exceeded'
  | 'capability_disabled'
  | 'skill_invalid'
  | 'transcript_invalid'
  | 'runtime_unsupported'
  // Sessions
  | 'session_closed'
  | 'session_busy'
  | 'session_exists'
  | 'session_not_found'
  | 'history_mismatch'
  | 'drain_reentrant'
  | 'lifecycle_failed'
  | 'timeout'
  | 'cancelled'
  // Models and MCP
  | 'model_error'
  | 'mcp_connect_failed'
  | 'mcp_call_failed'
  | 'mcp_close_failed'
  // Storage
  | 'storage_failed'
  | 'lease_lost'
  | 'format_unsupported'
  | 'medium_exists'
  | 'medium_not_found'
  | 'session_store_corrupted'
  | 'archive_corrupted'
  | 'cache_corrupted'
  // Keys
  | 'key_unavailable'
  | 'key_missing'
  | 'key_mismatch'
  // Hosts
  | 'sessions_active'
  | 'delete_in_flight'
  | 'host_closing'
  | 'host_disposed'
  | 'part_missing'
  // Authorization and delete
  | 'unauthorized'
  | 'forbidden'
  | 'authorization_not_configured'
  | 'authority_unavailable'
  | 'delete_unconfirmed'
  | 'delete_pending'
  | 'legal_hold'
  | 'ledger_corrupted'
  | 'session_erased'
  | 'platform_error'
  // Archive
  | 'archive_invalid'
  | 'artifact_not_found'
  | 'quota_exceeded'
  // Server
  | 'listen_failed'
  | 'invalid_request'
  | 'route_not_found'
  | 'too_many_requests'
  | 'draining'
  | 'internal_error'
  // Cache
  | 'cache_unavailable';

/** Every error of this library. Its message holds no token, key or conversation text. */
export class TansrSdkError extends Error {
  override readonly name: string = 'TansrSdkError';
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.code = code;
  }

  static {
    knownAcrossCopies(this, 'error');
  }
}

/** A bundler may load the library twice. With this, `instanceof` holds for an error of either copy. */
export function knownAcrossCopies(type: { readonly prototype: Error }, name: string): void {
  const brand = Symbol.for(`@tansr/sdk ${name}`);
  Object.defineProperty(type.prototype, brand, { value: true });
  Object.defineProperty(type, Symbol.hasInstance, {
    value(this: unknown, value: unknown): boolean {
      // A subclass inherits this method.
      return this === type ? brand in Object(value) : Function.prototype[Symbol.hasInstance].call(this, value);
    },
  });
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is TansrSdkError {
  return error instanceof TansrSdkError && codes.includes(error.code);
}

/** The `code` of a system or library error, such as `ENOENT`. */
export function systemCodeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === 'string' && /^\w{1,64}$/.test(code) ? code : undefined;
}

/**
 * Ours pass through. A foreign error becomes the `cause`, and only its code is quoted: its message may hold anything.
 */
export function toSdkError(error: unknown, code: ErrorCode, what: string, nextStep: string): TansrSdkError {
  if (error instanceof TansrSdkError) return error;
  const systemCode = systemCodeOf(error);
  return new TansrSdkError(code, `${what}${systemCode ? ` (${systemCode})` : ''}. ${nextStep}`, { cause: error });
}
