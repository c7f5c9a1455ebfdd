import { resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { TansrSdkError } from '../../errors.js';
import { toOpenAiMessages } from '../../index.js';
import { guarded } from '../../journal/faults.js';
import { withData, type Data } from '../data.js';
import { EXIT, usageError } from '../exit.js';
import { select, type HeldSession } from '../inventory.js';
import { authorizeOnStore, operatorOn, type OperatorOptions } from '../operator.js';
import { count, note, print, withProgress, type OnProgress } from '../output.js';
import { safeJson } from '../terminal.js';
import { writeWhole } from '../write-whole.js';

export interface ExportOptions extends OperatorOptions {
  readonly output: string;
  readonly format: 'tar' | 'jsonl';
}

export function exportSessions(ids: readonly string[], options: ExportOptions): Promise<void> {
  const { output, format } = options;
  if (output === '-' && options.json) throw usageError('--json and -o - both need standard output. Drop one.');
  if (output === '-' && format === 'tar' && process.stdout.isTTY) {
    throw usageError('A tar file is not for a terminal. Redirect it, or give -o a file.');
  }
  return withData(options, { create: false }, async (data) => {
    const { archiveHost } = data;
    if (format === 'tar' && !archiveHost)
      throw usageError('There is no archive here. --format jsonl exports the histories.');
    if (format === 'jsonl' && !data.hasStore) throw usageError('--format jsonl needs the store. Add --store-dir.');
    const { exported, skipped } = choose(await select(data, options, ids), ids.length > 0, format);
    if (format === 'jsonl') for (const id of exported) await authorizeOnStore(data, options, 'export', id);

    await withProgress('Exporting', async (onProgress) => {
      const open = async (): Promise<AsyncIterable<Uint8Array | string>> =>
        archiveHost && format === 'tar'
          ? archiveHost.exportArchive({
              ...operatorOn(data, options),
              sessionIds: exported,
              onProgress,
            })
          : transcripts(data, exported, onProgress);
      await (output === '-' ? pipeline(await open(), process.stdout, { end: false }) : writeWhole(output, open));
    });

    if (skipped.length > 0) process.exitCode = EXIT.failed;
    for (const { sessionId, reason } of skipped) note(`Left out "${sessionId}": ${reason}.`);
    if (output === '-') return;
    const file = resolve(output);
    print(options, { file, exported, skipped }, () => [`Exported ${count(exported.length, 'session')} to ${file}.`]);
  });
}

interface Choice {
  readonly exported: string[];
  readonly skipped: { readonly sessionId: string; readonly reason: string }[];
}

/** Whoever asks for everything is told what the file lacks; whoever names a session gets it, or no file. */
function choose(sessions: readonly HeldSession[], areNamed: boolean, format: ExportOptions['format']): Choice {
  const choice: Choice = { exported: [], skipped: [] };
  const [place, otherPlace] = format === 'tar' ? (['archive', 'store'] as const) : (['store', 'archive'] as const);
  const elsewhere = `it is not in the ${place}; --format ${format === 'tar' ? 'jsonl' : 'tar'} exports the ${otherPlace}`;
  for (const { sessionId, state, heldIn } of sessions) {
    if (state === 'deleting') {
      if (areNamed) throw new TansrSdkError('delete_pending', `A delete of "${sessionId}" has begun.`);
      choice.skipped.push({ sessionId, reason: 'a delete has begun; see `tansr-hosts purge` and `abandon-delete`' });
    } else if (!heldIn.includes(place)) {
      if (areNamed) throw new TansrSdkError('session_not_found', `Cannot export "${sessionId}": ${elsewhere}.`);
      if (heldIn.includes(otherPlace)) choice.skipped.push({ sessionId, reason: elsewhere });
    } else if (state === 'damaged' && !areNamed) {
      choice.skipped.push({ sessionId, reason: 'it is damaged; see `tansr-hosts verify`' });
    } else {
      choice.exported.push(sessionId);
    }
  }
  return choice;
}

async function* transcripts({ store }: Data, ids: readonly string[], onProgress: OnProgress): AsyncGenerator<string> {
  for (const [index, sessionId] of ids.entries()) {
    const record = await guarded('store', () => store.get(sessionId));
    onProgress({ done: index + 1, total: ids.length });
    if (!record) continue;
    const { title, meta } = record.meta;
    const system = typeof meta?.systemPrompt === 'string' ? meta.systemPrompt : undefined;
    yield `${safeJson({ sessionId, title, messages: toOpenAiMessages({ system, messages: record.messages }) })}\n`;
  }
}
