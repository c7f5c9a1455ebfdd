import { TansrSdkError } from '../../errors.js';
import { frozenJson, MAX_VALUE_BYTES } from '../../input/json.js';
import { anything, identifier, integer, isRecord, listOf, nonEmptyText, oneOf } from '../../input/options.js';
import { record, rule, text, type Rule, type Rules } from '../../input/options.js';
import { FORMAT, FORMAT_VERSION, type ExportedRecord, type Manifest } from './format.js';
import type { HistoryDetails, SessionDescription, SessionFacts } from './format.js';

/** Each gives its value as it came, since digests depend on the order of keys. */
type Check<T> = (value: unknown) => T;

const count = integer(0);
const digest = matching('a SHA-256 in hex', /^[\da-f]{64}$/);
const time = rule('an ISO 8601 time', (value) => typeof value === 'string' && new Date(value).toJSON() === value);
const json = rule('a JSON object within the limits', (value) => {
  try {
    return isRecord(frozenJson(value, 'value').value);
  } catch {
    return false;
  }
});

const format = { format: oneOf(FORMAT), version: integer(1) };
const facts: Rules<SessionFacts> = {
  sessionId: identifier,
  applicationScopeId: or(null, identifier),
  endUserId: or(null, identifier),
  incarnation: identifier,
  createdAt: time,
  lastUsedAt: or(undefined, time),
  redactions: or(undefined, listOf(identifier)),
};
const details: Rules<HistoryDetails> = {
  title: or(undefined, text),
  meta: or(undefined, json),
  promptCacheKey: or(undefined, identifier),
};
const attachmentFields = fields({ sha256: digest, mime: text, sizeBytes: integer(0, MAX_VALUE_BYTES) });
const noOtherFields = rule('sha256, mime and sizeBytes alone', (value) => Object.keys(value as object).length === 3);

export const asManifest: Check<Manifest> = checker<Manifest>('manifest', {
  ...format,
  sessions: listOf(fields({ sessionId: identifier, directory: nonEmptyText })),
});

export const asDescription: Check<SessionDescription> = checker<SessionDescription>('session', {
  ...facts,
  records: or(null, count),
  lastRecordDigest: or(null, digest),
  history: or(null, fields({ messages: count, ...details })),
});

export const asRecord: Check<ExportedRecord> = checker<ExportedRecord>('record', {
  sequence: text,
  recordKind: oneOf('turn', 'projection', 'rewind'),
  turnState: or(null, matching('a word in lower case', /^[a-z_]{1,64}$/)),
  continues: rule('true or absent', (value) => value === true || value === undefined),
  messageCount: or(undefined, count),
  usage: or(undefined, json),
  createdAt: time,
  messages: listOf(fields({ blocks: listOf(anything) })),
  attachments: listOf((value, path) => (attachmentFields(value, path), noOtherFields(value, path))),
  predecessorDigest: or(null, digest),
  recordDigest: digest,
  live: fields({ total: count, digest: identifier }),
});

/** A line of a JSONL export, beside its messages. */
export const asLine: Check<SessionFacts & HistoryDetails> = checker<SessionFacts & HistoryDetails>('session', {
  ...format,
  ...facts,
  ...details,
});

function checker<T>(name: string, rules: Rules<T>): Check<T> {
  const check = fields(rules);
  return (value) => {
    if (
      isRecord(value) &&
      value.format === FORMAT &&
      typeof value.version === 'number' &&
      value.version > FORMAT_VERSION
    ) {
      const message = `The export is in format ${value.version}, and this version of the library reads up to ${FORMAT_VERSION}. Upgrade it.`;
      throw new TansrSdkError('format_unsupported', message);
    }
    check(value, name);
    return value as T;
  };
}

/** Unlike with options, a rule also sees an absent field, and unknown fields pass: they are a later version's. */
function fields(rules: Readonly<Record<string, Rule>>): Rule {
  const entries = Object.entries(rules);
  return (value, path) => {
    record(value, path);
    for (const [name, check] of entries) check((value as Record<string, unknown>)[name], `${path}.${name}`);
  };
}

function or(nothing: null | undefined, check: Rule): Rule {
  return (value, path) => (value === nothing ? undefined : check(value, path));
}

function matching(expected: string, pattern: RegExp): Rule {
  return rule(expected, (value) => typeof value === 'string' && pattern.test(value));
}
