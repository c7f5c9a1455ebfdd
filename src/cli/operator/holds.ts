import type { HoldRequest, LegalHold } from '../../extensions/index.js';
import { usageError } from '../exit.js';
import { count, print, table } from '../output.js';
import { asOperator, failUnless, type Operator, type OperatorOptions } from './operator.js';

export interface HoldOptions extends OperatorOptions {
  readonly reason: string;
}

export function hold(ids: readonly string[], options: HoldOptions): Promise<void> {
  return withRequest(ids, options, async (operator, request) => {
    await operator.find(ids);
    const result = await operator.hosts.placeHold(request);
    // After a typo, whoever was meant is not protected.
    failUnless(result.sessionCount > 0);
    print(options, result, () => [
      ...tableOf(result.holds),
      result.sessionCount > 0
        ? `The hold covers ${count(result.sessionCount, 'session')} now.`
        : 'The hold stands, but nothing of that end user is stored. Check the id; `lift-hold` withdraws it.',
    ]);
  });
}

export function liftHold(ids: readonly string[], options: HoldOptions): Promise<void> {
  return withRequest(ids, options, async ({ hosts }, request) => {
    const result = await hosts.liftHold(request);
    const { holds: lifted, others } = result;
    const unheld = ids.filter((id) => !lifted.some(({ sessionId }) => sessionId === id));
    failUnless(lifted.length > 0 && unheld.length === 0);
    print(options, result, () => [
      `Lifted ${count(lifted.length, 'hold')}.`,
      ...unheld.map((id) => `No hold names "${id}". One on its end user is lifted with --end-user.`),
      ...(ids.length + lifted.length === 0 ? ['No hold names that end user. See `tansr-hosts holds`.'] : []),
      ...(others.length > 0 ? ['These still stand:', ...tableOf(others)] : []),
    ]);
  });
}

export function holds(options: OperatorOptions): Promise<void> {
  return asOperator(options, async (operator) => {
    operator.refuseNarrowerScope();
    const standing = await operator.hosts.holds(operator.authorized);
    operator.noteMissing();
    print(options, standing, () => (standing.length > 0 ? tableOf(standing) : ['No holds.']));
  });
}

function withRequest(
  ids: readonly string[],
  options: HoldOptions,
  work: (operator: Operator, request: HoldRequest) => Promise<void>,
): Promise<void> {
  const { endUser: endUserId, reason } = options;
  if (ids.length > 0 === (endUserId !== undefined)) throw usageError('Give either --end-user or session ids.');
  return asOperator(options, (operator) => {
    operator.refuseNarrowerScope();
    return work(operator, {
      ...operator.authorized,
      ...(ids.length > 0 ? { sessionIds: ids } : { endUserId }),
      reason,
    });
  });
}

function tableOf(standing: readonly LegalHold[]): string[] {
  const rows = standing.map(({ endUserId, applicationScopeId, sessionId, placedAt, reason }) => [
    endUserId ?? '-',
    applicationScopeId ?? '-',
    sessionId ?? '-',
    `${placedAt.slice(0, 19)}Z`,
    reason,
  ]);
  return table([['END USER', 'SCOPE', 'SESSION', 'PLACED', 'REASON'], ...rows]);
}
