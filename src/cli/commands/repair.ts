import { TansrSdkError } from '../../errors.js';
import { deletePending } from '../../host/recorded.js';
import { identifier } from '../../input/options.js';
import { readMeta } from '../../store/borrowed.js';
import { asOwner } from '../as-owner.js';
import { withData } from '../data.js';
import { findProblems } from '../find-problems.js';
import { select, type HeldSession } from '../inventory.js';
import { authorizeOnStore, operatorOn, type OperatorOptions } from '../operator.js';
import { count, print } from '../output.js';
import { salvage, untilDamage } from '../salvage.js';
import { saveSession } from '../save-session.js';

export interface RepairOptions extends OperatorOptions {
  readonly as?: string;
}

/** The original is only read. */
export function repair(id: string, options: RepairOptions): Promise<void> {
  const sessionId = options.as ?? `${id}-repaired`;
  identifier(sessionId, "The new session's id (--as)");
  return withData(options, { create: false }, async (data) => {
    const operator = operatorOn(data, options);
    const [session] = (await select(data, options, [id])) as [HeldSession];
    if (session.state === 'deleting') throw deletePending();
    if (session.heldIn.includes('store') && (await findProblems(data, session, operator)).length === 0) {
      return print(options, { repaired: false, sessionId: id }, () => [`"${id}" is intact. Nothing was changed.`]);
    }
    if (sessionId === id || (await data.store.get(sessionId))?.messages.length) {
      throw new TansrSdkError('session_exists', `A session "${sessionId}" exists. Choose another id with --as.`);
    }
    await authorizeOnStore(data, options, 'read', id);
    const { source, messages } = await salvage(data, id, operator);
    if (messages.length === 0) {
      throw new TansrSdkError('session_store_corrupted', `No message of "${id}" is intact. Restore it from a backup.`);
    }

    const stored = await untilDamage(() => readMeta(data.store, id));
    const { tansr: _stamp, ...meta } = stored?.meta ?? {};
    const record = { sessionId, messages, title: stored?.title, meta };
    await asOwner(data, options, id, (target, owner) => saveSession(target, record, owner));

    print(options, { repaired: true, sessionId, source, messages: messages.length }, () => [
      `Saved ${count(messages.length, 'message')} from the ${source} as "${sessionId}". "${id}" is as it was.`,
    ]);
  });
}
