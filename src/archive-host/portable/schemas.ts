import type { ZodType } from 'zod';
import { TansrSdkError } from '../../errors.js';
import { frozenJson, MAX_VALUE_BYTES } from '../../input/json.js';
import { lazyImport } from '../../input/lazy-import.js';
import { identifier, invalidOption, isRecord } from '../../input/options.js';
import { FORMAT, FORMAT_VERSION, type ExportedRecord, type Manifest } from './format.js';
import type { HistoryDetails, SessionDescription, SessionFacts } from './format.js';

/** Each gives its value as it came, since digests depend on the order of keys. Unknown fields are a later version's. */
export interface Schemas {
  readonly manifest: (value: unknown) => Manifest;
  readonly description: (value: unknown) => SessionDescription;
  readonly record: (value: unknown) => ExportedRecord;
  /** A line of a JSONL export, beside its messages. */
  readonly line: (value: unknown) => SessionFacts & HistoryDetails;
}

export const loadSchemas: () => Promise<Schemas> = lazyImport(async () => schemasOf(await loadZod()));
const loadZod = lazyImport(() => import('zod'), 'zod');

function schemasOf(z: typeof import('zod')): Schemas {
  const id = z.string().refine((value) => passes(() => identifier(value, 'id')), 'must be an id');
  const json = z.custom(
    (value) => isRecord(value) && passes(() => frozenJson(value, 'value')),
    'must be a JSON object within the limits',
  );
  const count = z.int().min(0);
  const digest = z.string().regex(/^[\da-f]{64}$/);
  const time = z.string().refine((value) => new Date(value).toJSON() === value, 'must be an ISO 8601 time');
  const facts = {
    sessionId: id,
    applicationScopeId: id.nullable(),
    endUserId: id.nullable(),
    incarnation: id,
    createdAt: time,
    lastUsedAt: time.optional(),
    redactions: z.array(id).optional(),
  };
  const details = { title: z.string().optional(), meta: json.optional(), promptCacheKey: id.optional() };
  const history = z.object({ messages: count, ...details }).nullable();
  const attachment = z.strictObject({ sha256: digest, mime: z.string(), sizeBytes: count.max(MAX_VALUE_BYTES) });
  const record = z.object({
    sequence: z.string(),
    recordKind: z.enum(['turn', 'projection', 'rewind']),
    turnState: z
      .string()
      .regex(/^[a-z_]{1,64}$/)
      .nullable(),
    continues: z.literal(true).optional(),
    messageCount: count.optional(),
    usage: json.optional(),
    createdAt: time,
    messages: z.array(z.object({ blocks: z.array(z.unknown()) })),
    attachments: z.array(attachment),
    predecessorDigest: digest.nullable(),
    recordDigest: digest,
    live: z.object({ total: count, digest: id }),
  } satisfies Record<keyof ExportedRecord, ZodType>);
  const sessions = z.array(z.object({ sessionId: id, directory: z.string().min(1) }));
  const format = { format: z.literal(FORMAT), version: z.int().min(1) };
  return {
    manifest: checker('manifest', z.object({ ...format, sessions })),
    description: checker(
      'session',
      z.object({ ...facts, records: count.nullable(), lastRecordDigest: digest.nullable(), history }),
    ),
    record: checker('record', record),
    line: checker('session', z.object({ ...format, ...facts, ...details })),
  };
}

function checker<T>(name: string, schema: ZodType): (value: unknown) => T {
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
    const issue = schema.safeParse(value).error?.issues[0];
    if (issue) throw invalidOption([name, ...issue.path].join('.'), `is refused: ${issue.message}`);
    return value as T;
  };
}

function passes(check: () => unknown): boolean {
  try {
    check();
    return true;
  } catch {
    return false;
  }
}
