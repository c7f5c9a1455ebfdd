import {
  compareWritesSortKeys,
  WRITES_IDX_MAP,
  type ChannelVersions,
  type Checkpoint,
  type CheckpointMetadata,
  type CheckpointPendingWrite,
  type PendingWrite,
  type WritesSortKey,
} from '@langchain/langgraph-checkpoint';
import type { Message } from '../../index.js';
import { Entry, type Packed, type Tagged } from './format.js';
import { Log } from './log.js';
import { Packer } from './packer.js';
import { SharedValues } from './shared-values.js';
import { StoredMessages } from './stored-messages.js';
import type { Tables } from './tables.js';
import { Unpacker } from './unpacker.js';

export interface StoredCheckpoint {
  readonly namespace: string;
  readonly id: string;
  readonly parentId: string | undefined;
  readonly entry: Tagged;
}

interface StoredWrite {
  readonly order: WritesSortKey;
  readonly channel: string;
  readonly value: Packed;
}

interface Namespace {
  readonly checkpoints: Map<string, StoredCheckpoint>;
  /** By checkpoint, then by task and index. They may come before their checkpoint. */
  readonly writes: Map<string, Map<string, StoredWrite>>;
  latestId: string;
}

/** The metadata that LangGraph steers by. The rest is the app's, and may be about a person. */
const OWN_METADATA = new Set(['source', 'step', 'parents', 'counters_since_delta_snapshot', 'delta_writes_versioned']);
/** Places in a checkpoint's entry. */
const [TIME, REST, CHANNELS, METADATA, APP_METADATA] = [4, 5, 6, 7, 8];

/** The checkpoints and writes that a session's history holds. Changes count at once; `take` gives what stores them. */
export class Thread {
  readonly #log: Log;
  readonly #tables: Tables;
  readonly #namespaces = new Map<string, Namespace>();

  constructor(history: Message[]) {
    const log = (this.#log = new Log(history));
    const { names, literals } = log;
    const messages = new StoredMessages(log, {
      pack: (message, held) => new Packer(this.#tables, held).packForm(message),
      unpack: (message) => this.unpacker().unpackForm(message),
    });
    this.#tables = { names, literals, values: new SharedValues(log), messages };
    for (const entry of log.stored()) this.#read(entry);
  }

  take(): Message[] {
    return this.#log.take();
  }

  unpacker(): Unpacker {
    return new Unpacker(this.#tables);
  }

  /** Without an id, the latest. */
  find(namespace: string, id: string | undefined): StoredCheckpoint | undefined {
    const found = this.#namespaces.get(namespace);
    return found?.checkpoints.get(id || found.latestId);
  }

  /** Of one namespace or of all, latest first. */
  checkpoints(namespace: string | undefined): StoredCheckpoint[] {
    return [...this.#namespaces]
      .flatMap(([name, { checkpoints }]) => ((namespace ?? name) === name ? [...checkpoints.values()] : []))
      .sort((a, b) => Number(a.id < b.id) - Number(a.id > b.id));
  }

  checkpointOf({ id, entry }: StoredCheckpoint, unpacker: Unpacker): Checkpoint {
    const time = entry[TIME];
    return {
      ...(unpacker.unpack(entry[REST]) as Checkpoint),
      id,
      ...(typeof time === 'number' && { ts: new Date(time).toISOString() }),
      channel_values: unpacker.unpack(entry[CHANNELS]) as Checkpoint['channel_values'],
    };
  }

  metadataOf({ entry }: StoredCheckpoint, unpacker: Unpacker): CheckpointMetadata {
    return {
      ...(unpacker.unpack(entry[APP_METADATA]) as object),
      ...(unpacker.unpack(entry[METADATA]) as CheckpointMetadata),
    };
  }

  /** In the order in which LangGraph applies them. */
  writesOf(namespace: string, checkpointId: string, unpacker: Unpacker): CheckpointPendingWrite[] {
    return [...(this.#namespaces.get(namespace)?.writes.get(checkpointId)?.values() ?? [])]
      .sort((a, b) => compareWritesSortKeys(a.order, b.order))
      .map(({ order: [, taskId], channel, value }) => [taskId, channel, unpacker.unpack(value)]);
  }

  put(
    namespace: string,
    parentId: string | undefined,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    newVersions: ChannelVersions | undefined,
  ): void {
    const { names } = this.#tables;
    const packer = new Packer(this.#tables);
    const { id, ts, channel_values: _values, ...rest } = checkpoint;
    const timeMs = Date.parse(ts);
    const isUsualTime = new Date(timeMs).toJSON() === ts;
    const fields = Object.entries(metadata ?? {});
    this.#add([
      Entry.checkpoint,
      names.numberOf(namespace),
      names.numberOf(id),
      parentId === undefined ? null : names.numberOf(parentId),
      isUsualTime ? timeMs : null,
      packer.fields(isUsualTime ? rest : { ...rest, ts }, (field, key) =>
        key === 'pending_sends' ? packer.pack(field) : packer.structure(field),
      ),
      this.#packChannels(namespace, parentId, checkpoint, newVersions),
      packer.structure(Object.fromEntries(fields.filter(([key]) => OWN_METADATA.has(key)))),
      packer.pack(Object.fromEntries(fields.filter(([key]) => !OWN_METADATA.has(key)))),
    ]);
  }

  putWrites(namespace: string, checkpointId: string, writes: PendingWrite[], taskId: string, taskPath: string): void {
    const { names } = this.#tables;
    const stored = this.#namespaces.get(namespace)?.writes.get(checkpointId);
    const task = [namespace, checkpointId, taskId, taskPath].map((name) => names.numberOf(name));
    // All are packed first: a task that has some of its writes would count as done.
    const entries = writes.flatMap(([channel, value], position): Tagged[] => {
      const index = Object.hasOwn(WRITES_IDX_MAP, channel) ? (WRITES_IDX_MAP[channel] as number) : position;
      // A task's results stand; its errors, interrupts and answers are replaced.
      if (index >= 0 && stored?.has(`${index} ${taskId}`)) return [];
      return [[Entry.write, ...task, index, names.numberOf(channel), new Packer(this.#tables).pack(value, channel)]];
    });
    for (const entry of entries) this.#add(entry);
  }

  /** A channel that has not changed since the parent is not even looked at. */
  #packChannels(
    namespace: string,
    parentId: string | undefined,
    { channel_values: values, channel_versions: versions }: Checkpoint,
    newVersions: ChannelVersions = versions,
  ): Packed {
    const packer = new Packer(this.#tables);
    const isCarried = (channel: string): boolean =>
      Object.hasOwn(versions, channel) && !Object.hasOwn(newVersions, channel);
    const valueIn = (other: StoredCheckpoint | undefined, channel: string): Packed | undefined => {
      if (!other) return undefined;
      const { channel_versions: theirs } = this.unpacker().unpack(other.entry[REST]) as Partial<Checkpoint>;
      if (theirs?.[channel] !== versions[channel]) return undefined;
      const channels = other.entry[CHANNELS] as Tagged;
      const at = channels.findIndex((name, index) => index % 2 === 1 && this.#tables.names.at(name) === channel);
      return at < 0 ? undefined : channels[at + 1];
    };
    // LangGraph's contract has a saver keep only the values that it was told of. A fork tells of none anew.
    const isToldOf = (channel: string): boolean =>
      !isCarried(channel) ||
      parentId !== undefined ||
      this.checkpoints(namespace).some((other) => valueIn(other, channel) !== undefined);

    const parent = parentId === undefined ? undefined : this.find(namespace, parentId);
    const kept = Object.fromEntries(Object.entries(values).filter(([channel]) => isToldOf(channel)));
    return packer.fields(
      kept,
      (value, channel) => (isCarried(channel) ? valueIn(parent, channel) : undefined) ?? packer.pack(value, channel),
    );
  }

  #add(entry: Tagged): void {
    this.#log.add(entry);
    this.#read(entry);
  }

  #read(entry: Tagged): void {
    const { values, messages } = this.#tables;
    switch (entry[0]) {
      case Entry.value:
        return values.read(entry);
      case Entry.message:
        return messages.read(entry);
      case Entry.checkpoint:
        return this.#readCheckpoint(entry);
      case Entry.write:
        return this.#readWrite(entry);
    }
  }

  #readCheckpoint(entry: Tagged): void {
    const { names } = this.#tables;
    const [namespace, id] = [names.at(entry[1]), names.at(entry[2])];
    const within = this.#namespace(namespace);
    within.checkpoints.set(id, { namespace, id, parentId: entry[3] === null ? undefined : names.at(entry[3]), entry });
    if (id > within.latestId) within.latestId = id;
  }

  #readWrite([, namespace, checkpoint, task, taskPath, position, channel, value]: Tagged): void {
    const { names } = this.#tables;
    const { writes } = this.#namespace(names.at(namespace));
    const [checkpointId, taskId, index] = [names.at(checkpoint), names.at(task), position as number];
    const stored = writes.getOrInsertComputed(checkpointId, () => new Map());
    stored.set(`${index} ${taskId}`, {
      order: [names.at(taskPath), taskId, index],
      channel: names.at(channel),
      value: value as Packed,
    });
  }

  #namespace(name: string): Namespace {
    return this.#namespaces.getOrInsertComputed(name, () => ({
      checkpoints: new Map(),
      writes: new Map(),
      latestId: '',
    }));
  }
}
