import type { RunnableConfig } from '@langchain/core/runnables';
import { TansrSdkError } from '../../index.js';
import { invalid } from '../shared/checks.js';
import type { Address } from '../shared/take-session.js';

const REMEMBERED_THREADS = 1000;

/** Which session a config means, and whose. */
export class Addresses {
  readonly #endUserId: string | undefined;
  /** The owners of the threads that were read last. */
  readonly #owners = new Map<string, string>();

  constructor(endUserId: string | undefined) {
    this.#endUserId = endUserId;
  }

  endUserOf({ configurable }: RunnableConfig): string | undefined {
    if (configurable?.end_user_id === undefined) return this.#endUserId;
    const named = idOf(configurable.end_user_id, 'configurable.end_user_id');
    if (named === (this.#endUserId ?? named)) return named;
    throw new TansrSdkError(
      'forbidden',
      "configurable.end_user_id is not this checkpointer's endUserId. Give one only.",
    );
  }

  toWrite(config: RunnableConfig): Address {
    const sessionId = idOf(config.configurable?.thread_id, 'configurable.thread_id');
    return { sessionId, endUserId: this.endUserOf(config) };
  }

  /** Having read a graph's state, LangGraph asks for its subgraphs' with a config of only thread and namespace. */
  toRead(config: RunnableConfig): Address {
    const address = this.toWrite(config);
    if (address.endUserId !== undefined || namespaceOf(config) === '') return address;
    return { ...address, endUserId: this.#owners.get(address.sessionId) };
  }

  remember(address: Address): void {
    this.forget(address);
    if (address.endUserId !== undefined) this.#owners.set(address.sessionId, address.endUserId);
    if (this.#owners.size > REMEMBERED_THREADS) this.#owners.delete(this.#owners.keys().next().value as string);
  }

  forget({ sessionId }: Address): void {
    this.#owners.delete(sessionId);
  }
}

/** It names the owner, since apps hand these configs back to travel in time. */
export function configOf({ sessionId, endUserId }: Address, namespace: string, checkpointId: string): RunnableConfig {
  const owner = endUserId === undefined ? {} : { end_user_id: endUserId };
  return { configurable: { thread_id: sessionId, checkpoint_ns: namespace, checkpoint_id: checkpointId, ...owner } };
}

export function namespaceOf({ configurable }: RunnableConfig): string {
  const namespace: unknown = configurable?.checkpoint_ns ?? '';
  return namespace === '' ? '' : requireText(namespace, 'configurable.checkpoint_ns');
}

export function requireText(value: unknown, path: string): string {
  if (typeof value === 'string' && value !== '') return value;
  throw invalid(path, 'must be a non-empty string');
}

/** Apps number their threads and users, and LangGraph's SQL savers take that. */
function idOf(value: unknown, path: string): string {
  return Number.isSafeInteger(value) ? String(value) : requireText(value, path);
}
