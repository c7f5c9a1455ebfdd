import { systemCodeOf, TansrSdkError } from '../../errors.js';
import { isRecord } from '../../input/options.js';
import type { ModelErrorEvent } from '../client.js';
import { retryAfterMs } from '../retry-after.js';
import { kindOfWords } from './wordings.js';

const CAUSES = {
  redirected: 'The model endpoint redirected the request. Set baseUrl to the final address',
  unauthorized: 'The model endpoint did not accept the token. Check the token',
  forbidden: 'The token may not use this model. Check its permissions',
  quota_exceeded: 'The account has no quota or credit left. Check its billing',
  rate_limited: 'The model endpoint is rate limiting requests. Send again later',
  context_length_exceeded: "The request exceeds the model's context length. Call compact(), or send less",
  content_filtered: "The provider's content policy refused the request. Change the prompt",
  not_found: 'The model or its route was not found. Check model and baseUrl',
  invalid_request: 'The model endpoint refused the request as invalid. Check that the model supports what was sent',
  server_error: 'The model endpoint failed or is overloaded. Send again later',
  network: 'The connection to the model endpoint failed. Check baseUrl and the network',
  incomplete: 'The reply ended early, with no finish reason. Send again, and check that the endpoint streams',
  invalid_response: 'The model endpoint sent something that is not a reply. Check baseUrl',
  model_failed: "The model reported an error. Check its settings and the provider's log",
} as const;

type Kind = keyof typeof CAUSES;

const RECOVERABLE: readonly Kind[] = ['rate_limited', 'server_error', 'network'];
const REQUEST_FIELDS =
  /\b(max_tokens|max_completion_tokens|temperature|stream_options|tools|tool_calls|tool_call_id|image_url|reasoning_content|reasoning_details|cache_control)\b/;
const BUSY = /overloaded|throttl|rate[ _]limit|try again later/i;
/** A provider says what is wrong at the start; the rest may be an echo of the whole request. */
const EXAMINED_CHARACTERS = 2000;

export const INCOMPLETE: ModelErrorEvent = failure('incomplete');

/**
 * Names the cause in our own words. A provider's words are matched but never quoted: they may repeat the token,
 * part of it, or the conversation.
 */
export function failureOf(error: unknown): ModelErrorEvent {
  if (error instanceof TansrSdkError) {
    return { t: 'error', kind: error.code, message: error.message, recoverable: false };
  }
  const fields = isRecord(error) ? error : {};
  const words = wordsOf(error);
  const status = statusOf(error);
  if (status === undefined) {
    const code = networkCodeOf(error);
    if (code === 'EMFILE' || code === 'ENFILE') return outOfDescriptors(code);
    return code ? failure('network', code) : failure(kindOfStreamError(fields, words));
  }
  const kind = kindOfStatus(status, words);
  const field = kind === 'invalid_request' ? REQUEST_FIELDS.exec(words)?.[0] : undefined;
  const event = { ...failure(kind, `HTTP ${status}${field ? `, about ${field}` : ''}`), status };
  const delayMs = retryAfterMs((fields.responseHeaders as Record<string, string> | undefined)?.['retry-after']);
  return delayMs === undefined ? event : { ...event, retryAfterMs: delayMs };
}

export function stalled(stallTimeoutMs: number): ModelErrorEvent {
  const message = `The model stalled: it sent nothing for ${stallTimeoutMs} ms. Send again, or raise stallTimeoutMs.`;
  return { t: 'error', kind: 'timeout', message, recoverable: false };
}

/** Whether the endpoint names the field, or complains of a field that it does not know. */
export function rejectsCacheKey(error: unknown): boolean {
  const status = statusOf(error);
  const complaint =
    /prompt_?cache_?key|(unknown|unrecognized|unexpected|unsupported|extra|additional)[\w ]{0,12}(field|param|arg|key|input|propert)/i;
  return (status === 400 || status === 422) && complaint.test(wordsOf(error));
}

/** Whether the endpoint wants the limit under its newer name, as OpenAI's reasoning models do. */
export function rejectsMaxTokens(error: unknown): boolean {
  return statusOf(error) === 400 && /max_completion_tokens/.test(wordsOf(error));
}

function outOfDescriptors(code: string): ModelErrorEvent {
  const message = `The process has too many open files to reach the model (${code}). Close some, or raise its limit.`;
  return { ...failure('network'), message };
}

function failure(kind: Kind, detail?: string): ModelErrorEvent {
  const message = `${detail ? CAUSES[kind].replace('. ', ` (${detail}). `) : CAUSES[kind]}.`;
  return { t: 'error', kind, message, recoverable: RECOVERABLE.includes(kind) };
}

function kindOfStatus(status: number, words: string): Kind {
  if (status < 400) return 'redirected';
  if (status === 401) return 'unauthorized';
  if (status === 402 || /insufficient_quota|credit balance/i.test(words)) return 'quota_exceeded';
  // A request that is over a minute's whole allowance will never pass, however long we wait.
  if (status === 429) return /request too large/i.test(words) ? 'context_length_exceeded' : 'rate_limited';
  if (status === 413) return 'context_length_exceeded';
  const worded = kindOfWords(words);
  if (status === 403) return worded === 'content_filtered' ? worded : 'forbidden';
  if (status === 404) return worded === 'invalid_request' ? worded : 'not_found';
  if (status < 500 && status !== 408) return worded ?? 'invalid_request';
  // Local servers and gateways report a refusal as a failure of their own.
  return worded && worded !== 'not_found' && !BUSY.test(words) ? worded : 'server_error';
}

function kindOfStreamError(error: Record<string, unknown>, words: string): Kind {
  if (/without a finish reason/.test(words)) return 'incomplete';
  if (/^AI_(JSONParse|TypeValidation|InvalidResponseData|EmptyResponseBody)Error$/.test(String(error.name))) {
    return 'invalid_response';
  }
  // The provider's package refused to write the request, as the endpoint would have refused to read it.
  if (/^AI_(UnsupportedFunctionality|InvalidPrompt|InvalidDataContent)Error$/.test(String(error.name)))
    return 'invalid_request';
  if (/rate[ _]limit|throttl/i.test(words)) return 'rate_limited';
  const worded = kindOfWords(words);
  if (worded && !BUSY.test(words)) return worded;
  if (/overloaded|server_error|api_error/i.test(words)) return 'server_error';
  if (error.isRetryable === true || /^(fetch failed|failed to fetch|terminated)/i.test(words)) return 'network';
  return /invalid_request|validation_?exception/i.test(words) ? 'invalid_request' : 'model_failed';
}

/** Of the response, or of an error inside a stream that began well. */
function statusOf(error: unknown): number | undefined {
  const statuses = isRecord(error) ? [error.statusCode, error.code] : [];
  return statuses.find((status): status is number => typeof status === 'number' && status >= 300 && status < 600);
}

function networkCodeOf(error: unknown): string | undefined {
  for (let depth = 0; depth < 5 && isRecord(error); depth += 1, error = error.cause) {
    const code = systemCodeOf(error);
    if (code && /^(E[A-Z_]{3,14}|UND_ERR_[A-Z_]+)$/.test(code)) return code;
  }
  return undefined;
}

function wordsOf(error: unknown): string {
  // Inside a stream, some packages hand over the whole event, with the error in it.
  const texts = [error, isRecord(error) && error.error].flatMap((it) =>
    isRecord(it) ? [it.message, it.type, it.code, it.responseBody] : [it],
  );
  return texts.map((text) => (typeof text === 'string' ? text.slice(0, EXAMINED_CHARACTERS) : '')).join(' ');
}
