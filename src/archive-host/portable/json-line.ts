import { isDeepStrictEqual } from 'node:util';
import { isRecord } from '../../input/options.js';
import type { Message } from '../../model/messages.js';
import { toOpenAiMessages } from '../../model/transcripts/openai.js';
import { artifactPathOf, FORMAT, FORMAT_VERSION, SESSION_FILES, visible, type ExportedRecord } from './format.js';
import type { SessionDescription } from './format.js';
import type { Snapshot } from './snapshot.js';

/** One session as a line of JSONL, with its messages as Chat Completions has them. */
export function jsonLineOf(snapshot: Snapshot, description: SessionDescription): Buffer {
  const files = new Map(Array.from(snapshot.files(), ({ name, chunks }) => [name, chunks]));
  const read = (name: string): Buffer => Buffer.concat([...(files.get(name) ?? [])]);
  const linesOf = (name: string): string[] => read(name).toString().split('\n').slice(0, -1);
  const data = new Map(
    Array.from(snapshot.artifacts, ([sha256, one]) => [sha256, read(artifactPathOf(one)).toString('base64')]),
  );
  const withData = (_key: string, value: unknown): unknown => {
    if (!isRecord(value) || !data.has(value.artifact as string) || (value.t !== 'image' && value.t !== 'file'))
      return value;
    const { artifact, ...block } = value;
    return { ...block, data: data.get(artifact as string) };
  };

  const messages = linesOf(SESSION_FILES.history).map((line) => JSON.parse(line) as Message);
  const archived: Message[] = [];
  const seen = new Set<string>();
  for (const line of linesOf(SESSION_FILES.records)) {
    const record = JSON.parse(line, data.size > 0 ? withData : undefined) as ExportedRecord;
    for (const message of record.messages as readonly Message[]) {
      // A projection mostly repeats the turns before it.
      if (seen.size < seen.add(JSON.stringify(message)).size || record.recordKind === 'turn') archived.push(message);
    }
  }
  const isAllLive = archived.every((message, index) => isDeepStrictEqual(message, messages[index]));
  const cache = [...files.keys()]
    .filter((name) => name.startsWith('cache/'))
    .map((name) => [
      name.slice('cache/'.length),
      name.endsWith('.json') ? JSON.parse(read(name).toString()) : read(name).toString('base64'),
    ]);

  const { history, records: _records, lastRecordDigest: _digest, ...facts } = description;
  const { systemPrompt, ...meta } = history?.meta ?? {};
  const system = typeof systemPrompt === 'string' ? systemPrompt : undefined;
  const line = {
    ...facts,
    title: history?.title,
    meta: system === undefined ? history?.meta : meta,
    promptCacheKey: history?.promptCacheKey,
    messages: toOpenAiMessages({ system, messages }),
    archived: isAllLive ? undefined : toOpenAiMessages({ messages: archived }),
    cache: cache.length > 0 ? Object.fromEntries(cache) : undefined,
    format: FORMAT,
    version: FORMAT_VERSION,
  };
  // Some readers end a line at these two as well.
  const json = visible(JSON.stringify(line)).replaceAll('\u2028', '\\u2028').replaceAll('\u2029', '\\u2029');
  return Buffer.from(`${json}\n`);
}
