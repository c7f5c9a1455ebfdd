import { isDeepStrictEqual } from 'node:util';
import type { RunnableConfig } from '@langchain/core/runnables';
import {
  BaseCheckpointSaver,
  getCheckpointId,
  maxChannelVersion,
  TASKS,
  type ChannelVersions,
  type Checkpoint,
  type CheckpointListOptions,
  type CheckpointMetadata,
  type CheckpointTuple,
  type PendingWrite,
} from '@langchain/langgraph-checkpoint';
import type { Hosts } from '../../extensions/index.js';
import { checkHandle, invalid } from '../shared/checks.js';
import type { Address } from '../shared/take-session.js';
import { Addresses, configOf, namespaceOf, requireText } from './addresses.js';
import { isRecord } from './format.js';
import type { StoredCheckpoint, Thread } from './thread.js';
import { Threads } from './threads.js';

export interface CheckpointerOptions {
  /** Whose threads it reaches. Without it, each call's `configurable.end_user_id` says, else they are anonymous. */
  readonly endUserId?: string;
}

type DeltaRequest = Parameters<BaseCheckpointSaver['getDeltaChannelHistory']>[0];

/** From this version on, a checkpoint holds its sends. Before, they were its parent's writes. */
const FIRST_VERSION_WITH_SENDS = 4;

/** A LangGraph checkpointer that keeps each thread as one session. It borrows `hosts`. What resolves is durable. */
export function createCheckpointer(hosts: Hosts, options: CheckpointerOptions = {}): BaseCheckpointSaver {
  checkHandle(hosts, 'createCheckpointer');
  if (!isRecord(options) || Object.keys(options).some((name) => name !== 'endUserId')) {
    throw invalid('createCheckpointer', 'has one option, { endUserId }');
  }
  const { endUserId } = options;
  return new Checkpointer(hosts, endUserId === undefined ? undefined : requireText(endUserId, 'endUserId'));
}

class Checkpointer extends BaseCheckpointSaver {
  readonly #threads: Threads;
  readonly #addresses: Addresses;

  constructor(hosts: Hosts, endUserId: string | undefined) {
    super();
    this.#threads = new Threads(hosts);
    this.#addresses = new Addresses(endUserId);
  }

  async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    return (await this.#readerOf(config)).getTuple(config);
  }

  /** LangGraph's own walk asks for each ancestor in turn, and must not read the thread each time. */
  override async getDeltaChannelHistory(
    options: DeltaRequest,
  ): ReturnType<BaseCheckpointSaver['getDeltaChannelHistory']> {
    if (options.channels.length === 0) return {};
    return super.getDeltaChannelHistory.call(await this.#readerOf(options.config), options);
  }

  async *list(config: RunnableConfig, options: CheckpointListOptions = {}): AsyncGenerator<CheckpointTuple> {
    const { thread_id: threadId, checkpoint_ns: namespace, checkpoint_id: onlyId } = config.configurable ?? {};
    const beforeId = options.before?.configurable?.checkpoint_id as string | undefined;
    const wanted = Object.entries(options.filter ?? {});
    const addresses =
      threadId === undefined
        ? await this.#threads.addressesOf(this.#addresses.endUserOf(config))
        : [this.#addresses.toRead(config)];

    let left = options.limit ?? Infinity;
    for (const address of addresses) {
      const thread = await this.#threads.read(address);
      if (!thread) continue;
      for (const stored of thread.checkpoints(namespace as string | undefined)) {
        if (left <= 0) return;
        if ((onlyId && stored.id !== onlyId) || (beforeId && stored.id >= beforeId)) continue;
        const metadata = thread.metadataOf(stored, thread.unpacker());
        if (!wanted.every(([key, value]) => isDeepStrictEqual(Reflect.get(metadata, key), value))) continue;
        left -= 1;
        yield await this.#tupleOf(address, thread, stored);
      }
    }
  }

  async put(
    config: RunnableConfig,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    newVersions: ChannelVersions,
  ): Promise<RunnableConfig> {
    const address = this.#addresses.toWrite(config);
    const namespace = namespaceOf(config);
    const id = requireText(checkpoint?.id, 'checkpoint.id');
    const given: unknown = config.configurable?.checkpoint_id;
    const parentId = given ? requireText(given, 'configurable.checkpoint_id') : undefined;
    await this.#threads.change(address, {
      isBeginning: parentId === undefined && Object.keys(metadata?.parents ?? {}).length === 0,
      isCheckpoint: true,
      apply: async (thread) => {
        // A new run may have started the id afresh, so that the thread is there and the parent is not.
        if (parentId !== undefined && !thread.find(namespace, parentId)) await this.#threads.refuseIfErased(address);
        thread.put(namespace, parentId, checkpoint, metadata, newVersions);
      },
    });
    return configOf(address, namespace, id);
  }

  async putWrites(config: RunnableConfig, writes: PendingWrite[], taskId: string, taskPath = ''): Promise<void> {
    const address = this.#addresses.toWrite(config);
    const namespace = namespaceOf(config);
    const checkpointId = requireText(config.configurable?.checkpoint_id, 'configurable.checkpoint_id');
    requireText(taskId, 'taskId');
    await this.#threads.change(address, {
      isBeginning: false,
      isCheckpoint: false,
      apply: (thread) => thread.putWrites(namespace, checkpointId, writes, taskId, taskPath),
    });
  }

  async deleteThread(threadId: string): Promise<void> {
    const address = this.#addresses.toWrite({ configurable: { thread_id: threadId } });
    this.#addresses.forget(address);
    await this.#threads.erase(address);
  }

  /** Answers from one reading of the thread. */
  async #readerOf(config: RunnableConfig): Promise<Pick<BaseCheckpointSaver, 'getTuple'>> {
    const address = config.configurable?.thread_id === undefined ? undefined : this.#addresses.toRead(config);
    const thread = address && (await this.#threads.read(address));
    if (thread) this.#addresses.remember(address);
    return {
      getTuple: async (at) => {
        const found = thread?.find(namespaceOf(at), getCheckpointId(at));
        return address && thread && found && this.#tupleOf(address, thread, found);
      },
    };
  }

  async #tupleOf(address: Address, thread: Thread, stored: StoredCheckpoint): Promise<CheckpointTuple> {
    const { namespace, id, parentId } = stored;
    const unpacker = thread.unpacker();
    const checkpoint = thread.checkpointOf(stored, unpacker);
    if (checkpoint.v < FIRST_VERSION_WITH_SENDS && parentId !== undefined) {
      const sends = thread.writesOf(namespace, parentId, unpacker).filter(([, channel]) => channel === TASKS);
      const versions = Object.values((checkpoint.channel_versions ??= {}));
      checkpoint.channel_values[TASKS] = sends.map(([, , send]) => send);
      checkpoint.channel_versions[TASKS] = versions.length > 0 ? maxChannelVersion(...versions) : 1;
    }
    const contents = {
      checkpoint,
      metadata: thread.metadataOf(stored, unpacker),
      pendingWrites: thread.writesOf(namespace, id, unpacker),
    };
    return {
      config: configOf(address, namespace, id),
      ...(unpacker.hasSerialized ? await this.#load(contents) : contents),
      ...(parentId !== undefined && { parentConfig: configOf(address, namespace, parentId) }),
    };
  }

  async #load<T>(value: T): Promise<T> {
    return (await this.serde.loadsTyped(...(await this.serde.dumpsTyped(value)))) as T;
  }
}
