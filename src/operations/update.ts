import { isDeepStrictEqual } from 'node:util';
import { TansrSdkError } from '../errors.js';
import { addressRules, everyoneRules, type Everyone, type SessionAddress } from '../host/options.js';
import type { Parts } from '../host/parts.js';
import { deletePending } from '../host/recorded.js';
import { frozenJson } from '../input/json.js';
import { checkOptions, invalidOption, text, type Rules } from '../input/options.js';
import { processWide } from '../input/process-wide.js';
import { guarded, sessionNotFound } from '../journal/faults.js';
import { Serial } from '../lifecycle/serial.js';
import { settingsRules } from '../session/options.js';
import { readMeta } from '../store/borrowed.js';
import type { StoredMeta } from '../store/session-store.js';

export interface UpdateRequest extends SessionAddress, Everyone {
  readonly title?: string;
  /** Its fields replace the stored ones of those names. One that is `undefined` is removed. */
  readonly meta?: StoredMeta;
}

const updateRules: Rules<UpdateRequest> = { ...addressRules, ...everyoneRules, title: text, meta: settingsRules.meta };

/** So that two updates of one session in this process do not lose each other's fields. */
const updates = processWide('updates', () => new Serial<string>());

/** It does not count as a use of the session. */
export async function update(parts: Parts, request: UpdateRequest): Promise<void> {
  checkOptions('update', request, updateRules);
  const { sessionId, title, meta } = request;
  if (title === undefined && !meta) throw invalidOption('update', 'needs a title or meta');
  const { store } = parts;
  const write = async (): Promise<void> => {
    const session = await parts.find(sessionId);
    await parts.admit('update', { ...request, sessionIds: [sessionId] }, session);
    if (session.state === 'deleting') throw deletePending();
    const stored = await readMeta(store, sessionId);
    if (!stored) throw sessionNotFound();
    // An app's own `update` may know only of titles, and would take an absent one for an empty one.
    const changes = frozenJson(
      { title: title ?? stored.title ?? undefined, meta: meta && { ...stored.meta, ...meta } },
      'update.meta',
    ).value;
    await guarded('store', async () => store.update?.(sessionId, changes));
    const kept = await readMeta(store, sessionId);
    const isKept = (name: keyof typeof changes): boolean =>
      request[name] === undefined || isDeepStrictEqual(frozenJson(kept?.[name] ?? null, name).value, changes[name]);
    if (isKept('title') && isKept('meta')) return;
    throw new TansrSdkError(
      'capability_disabled',
      'The store did not keep the change. Give it update(id, { title, meta }).',
    );
  };
  return parts.runToItsEnd('update', () => updates.run(sessionId, write));
}
