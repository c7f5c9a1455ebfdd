import { ownerIn } from '../host/recorded.js';
import { coreOf } from '../host/registry.js';
import { readMeta } from '../store/borrowed.js';
import { ownerOf, type Owner } from '../store/ownership.js';
import { withData, type Data } from './data.js';
import { operatorOn, type Operator, type OperatorOptions } from './operator.js';
import { untilDamage } from './salvage.js';

/** For the calls that take no `all`: runs `act` in the scope of that session, and for its end user. */
export async function asOwner(
  data: Data,
  options: OperatorOptions,
  sessionId: string,
  act: (data: Data, operator: Operator) => Promise<void>,
): Promise<void> {
  const owner = await findOwner(data, sessionId);
  const operator = { ...operatorOn(data, options), endUserId: owner?.endUserId ?? undefined };
  // The app's own hosts have their scope already.
  const scope = options.config === undefined ? owner?.applicationScopeId : undefined;
  if (!scope) return act(data, operator);
  return withData({ ...options, scope }, { create: false }, (scoped) => act(scoped, operator));
}

async function findOwner({ store, hosts }: Data, sessionId: string): Promise<Owner | undefined> {
  const stored = await untilDamage(() => readMeta(store, sessionId));
  let owner = stored && ownerOf(stored);
  for (const host of hosts) owner ??= ownerIn(await coreOf(host).journal.stat(sessionId));
  return owner;
}
