import { TansrSdkError } from '../../errors.js';
import { frozenJson, MAX_VALUE_BYTES } from '../../input/json.js';
import { identifier, integer, invalidOption, isRecord, listOf, nonEmptyText, oneOf } from '../../input/options.js';
import { record, rule, text, type Rule } from '../../input/options.js';
import { checkMessage } from '../../model/messages.js';
import { digestOf, type Attachment } from '../record.js';
import { artifactPathOf, FORMAT, FORMAT_VERSION, invalidEntry, MANIFEST, SESSION_FILES } from './format.js';
import type { ExportedRecord, Manifest, SessionDescription } from './format.js';
import { parseChecked, type StagedTree } from './staged-tree.js';

/** A session of an export, every file of which has been checked. Its title and meta are read again when wanted. */
export interface StagedSession extends Omit<SessionDescription, 'history'> {
  readonly tree: StagedTree;
  readonly paths: Readonly<Record<keyof typeof SESSION_FILES, string>>;
  readonly hasHistory: boolean;
  readonly artifacts: readonly { readonly sha256: string; readonly path: string }[];
}

/** Checks all of an export. Anyone can write checksums, so nothing in it is believed for matching them. */
export async function checkExport(tree: StagedTree): Promise<StagedSession[]> {
  await tree.verifyChecksums();
  const manifest = tree.json(MANIFEST, checkManifest);
  const sessions: StagedSession[] = [];
  for (const { sessionId, directory } of manifest.sessions)
    sessions.push(await checkSession(tree, sessionId, directory));
  return sessions;
}

export function checkDescription(value: unknown): SessionDescription {
  descriptionRule(value, 'session');
  const description = value as SessionDescription;
  frozenJson({ title: description.history?.title, meta: description.history?.meta }, 'session.history', {
    envelopeDepth: 1,
  });
  return description;
}

async function checkSession(tree: StagedTree, sessionId: string, directory: string): Promise<StagedSession> {
  const pathOf = ([file, name]: [string, string]): [string, string] => [file, `${directory}/${name}`];
  const paths = Object.fromEntries(Object.entries(SESSION_FILES).map(pathOf)) as StagedSession['paths'];
  const { history, ...description } = tree.json(paths.description, checkDescription);
  if (description.sessionId !== sessionId)
    throw invalidEntry(paths.description, `is not the session that ${MANIFEST} names`);

  const artifacts = new Map<string, { sha256: string; path: string }>();
  let records = 0;
  let predecessorDigest: string | null = null;
  for await (const lines of tree.lines(paths.records)) {
    for (const { text: line, number } of lines) {
      const found = parseChecked(line, checkRecord, paths.records, ` on line ${number}`);
      const isChained = found.sequence === String(number) && found.predecessorDigest === predecessorDigest;
      if (!isChained || found.recordDigest !== digestOf(found)) {
        throw invalidEntry(paths.records, `has a changed, missing or misplaced record on line ${number}`);
      }
      for (const attachment of found.attachments) {
        const { sha256, sizeBytes } = attachment;
        const path = artifacts.get(sha256)?.path ?? `${directory}/${artifactPathOf(attachment)}`;
        const file = tree.file(path);
        if (file.sha256 !== sha256 || file.end - file.start !== sizeBytes)
          throw invalidEntry(path, 'is not as recorded');
        artifacts.set(sha256, { sha256, path });
      }
      records = number;
      predecessorDigest = found.recordDigest;
    }
  }
  if (records !== description.records || predecessorDigest !== description.lastRecordDigest) {
    throw invalidEntry(paths.records, `does not end as ${SESSION_FILES.description} says`);
  }
  if (history) await checkHistory(tree, paths.history, history.messages);

  const { applicationScopeId, endUserId, incarnation, createdAt, lastRecordDigest } = description;
  const identity = { sessionId, applicationScopeId, endUserId, incarnation, createdAt };
  return {
    ...identity,
    records,
    lastRecordDigest,
    tree,
    paths,
    hasHistory: history !== null,
    artifacts: [...artifacts.values()],
  };
}

async function checkHistory(tree: StagedTree, path: string, expected: number): Promise<void> {
  let messages = 0;
  for await (const lines of tree.lines(path)) {
    for (const line of lines)
      parseChecked(line.text, (value) => checkMessage(value, 'message'), path, ` on line ${line.number}`);
    messages += lines.length;
  }
  if (messages !== expected) throw invalidEntry(path, `does not end as ${SESSION_FILES.description} says`);
}

function checkManifest(value: unknown): Manifest {
  fields({ format: oneOf(FORMAT), version: integer(1) })(value, 'manifest');
  const manifest = value as Manifest;
  if (manifest.version > FORMAT_VERSION) {
    throw new TansrSdkError(
      'format_unsupported',
      `The export is in format ${manifest.version}, and this version of the library reads up to ${FORMAT_VERSION}. Upgrade it.`,
    );
  }
  listOf(fields({ sessionId: identifier, directory: nonEmptyText }))(manifest.sessions, 'manifest.sessions');
  if (new Set(manifest.sessions.map(({ sessionId }) => sessionId)).size < manifest.sessions.length) {
    throw invalidOption('manifest.sessions', 'names a session twice');
  }
  return manifest;
}

function checkRecord(value: unknown): ExportedRecord {
  recordRule(value, 'record');
  const found = value as ExportedRecord;
  const isRewind = found.recordKind === 'rewind';
  if (found.messageCount !== (isRewind ? found.live.total : undefined) || (isRewind && found.messages.length > 0)) {
    throw invalidOption('record.messageCount', 'must be what a rewind leaves, in a record without messages');
  }
  if (found.live.total < found.messages.length)
    throw invalidOption('record.live.total', "must cover the record's messages");
  const attached = new Set(found.attachments.map(({ sha256 }) => sha256));
  /** As a live message would have it, so that one check serves both. */
  const asLive = (block: unknown, isNested: boolean): unknown => {
    if (!isRecord(block)) return block;
    if (!isNested && block.t === 'tool_result' && Array.isArray(block.content)) {
      return { ...block, content: block.content.map((part) => asLive(part, true)) };
    }
    if ((block.t !== 'image' && block.t !== 'file') || 'data' in block) return block;
    if (!attached.has(block.artifact as string))
      throw invalidOption('record', 'shows an image or file that is not attached');
    return { ...block, data: '' };
  };
  for (const [index, message] of found.messages.entries()) {
    checkMessage(
      { ...message, blocks: message.blocks.map((block) => asLive(block, false)) },
      `record.messages[${index}]`,
    );
  }
  return found;
}

/** Each rule sees its field, present or not. Other fields are a later version's, and pass. */
function fields(rules: Readonly<Record<string, Rule>>): Rule {
  return (value, path) => {
    record(value, path);
    for (const [name, check] of Object.entries(rules))
      check((value as Record<string, unknown>)[name], `${path}.${name}`);
  };
}

function unless(absent: null | undefined, check: Rule): Rule {
  return (value, path) => (value === absent ? undefined : check(value, path));
}

function matching(expected: string, pattern: RegExp): Rule {
  return rule(expected, (value) => typeof value === 'string' && pattern.test(value));
}

const list = rule('an array', Array.isArray);
const digest = matching('a SHA-256 in hex', /^[\da-f]{64}$/);
const time = rule('an ISO 8601 time', (value) => typeof value === 'string' && new Date(value).toJSON() === value);

const attachmentFields: Record<keyof Attachment, Rule> = {
  sha256: digest,
  mime: text,
  sizeBytes: integer(0, MAX_VALUE_BYTES),
};
const attachmentRule: Rule = (value, path) => {
  fields(attachmentFields)(value, path);
  frozenJson(value, path);
};

const usageRule: Rule = (value, path) => {
  record(value, path);
  frozenJson(value, path);
};

const recordRule = fields({
  sequence: text,
  recordKind: oneOf('turn', 'projection', 'rewind'),
  turnState: unless(null, matching('a word', /^[a-z_]{1,64}$/)),
  continues: unless(
    undefined,
    rule('true', (value) => value === true),
  ),
  messageCount: unless(undefined, integer(0)),
  usage: unless(undefined, usageRule),
  createdAt: time,
  messages: listOf(fields({ blocks: list })),
  attachments: listOf(attachmentRule),
  predecessorDigest: unless(null, digest),
  recordDigest: digest,
  live: fields({ total: integer(0), digest: identifier }),
} satisfies Record<keyof ExportedRecord, Rule>);

const descriptionRule = fields({
  sessionId: identifier,
  applicationScopeId: unless(null, identifier),
  endUserId: unless(null, identifier),
  incarnation: identifier,
  createdAt: time,
  records: integer(0),
  lastRecordDigest: unless(null, digest),
  history: unless(
    null,
    fields({ messages: integer(0), title: unless(undefined, text), meta: unless(undefined, record) }),
  ),
} satisfies Record<keyof SessionDescription, Rule>);
