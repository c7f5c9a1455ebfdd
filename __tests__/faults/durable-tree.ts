import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

// What a device holds: for each file and directory, what has been synced, and the changes that only the kernel has.

export class DurableFile {
  synced = Buffer.alloc(0);
  /** `{ position, bytes }` or `{ length }`. */
  unsynced = [];
  failedSyncs = 0;

  apply = (content, { position, bytes, length = Math.max(content.length, position + bytes.length) }) => {
    const next = Buffer.alloc(length);
    content.copy(next);
    bytes?.copy(next, position);
    return next;
  };

  /** Some first changes have arrived; of the next, a first part, perhaps with zeros for the rest. */
  afterPowerLoss(random) {
    const arrived = random(this.unsynced.length + 1);
    const content = this.unsynced.slice(0, arrived).reduce(this.apply, this.synced);
    const torn = this.unsynced[arrived];
    if (!torn?.bytes || random(2)) return content;
    const part = torn.bytes.subarray(0, random(torn.bytes.length));
    const bytes = random(2) ? part : Buffer.concat([part], torn.bytes.length);
    return this.apply(content, { position: torn.position, bytes });
  }
}

export class DurableDirectory {
  synced = new Map();
  /** Each change is atomic, and is a list of `[name, node]`, with no node for a name that goes. */
  unsynced = [];
  visible = new Map();

  apply = (names, change) => new Map([...new Map([...names, ...change])].filter(([, node]) => node));

  change(...change) {
    this.unsynced.push(change);
    this.visible = this.apply(this.visible, change);
  }

  /** Any of the changes may have arrived, in no order. */
  afterPowerLoss(random) {
    const names = this.unsynced.filter(() => random(2)).reduce(this.apply, this.synced);
    return new Map([...names].map(([name, node]) => [name, node.afterPowerLoss(random)]));
  }
}

/**
 * Covers the changes made so far. Gives what ends it, which says whether it succeeded. As on Linux, a file's failed sync
 * drops those changes for good, and fails the syncs beside it too.
 */
export function beginSync(node) {
  const covered = new Set(node.unsynced);
  const { failedSyncs } = node;
  return (isSound) => {
    if (!isSound && node instanceof DurableDirectory) return false;
    const succeeded = isSound && node.failedSyncs === failedSyncs;
    if (!isSound) node.failedSyncs += 1;
    if (succeeded) node.synced = node.unsynced.filter((change) => covered.has(change)).reduce(node.apply, node.synced);
    node.unsynced = node.unsynced.filter((change) => !covered.has(change));
    return succeeded;
  };
}

/** An image is a Buffer, or a Map from names to images. */
export function readImage(directory) {
  return new Map(
    readdirSync(directory, { withFileTypes: true }).map((entry) => {
      const path = join(directory, entry.name);
      return [entry.name, entry.isDirectory() ? readImage(path) : readFileSync(path)];
    }),
  );
}

export function writeImage(path, image) {
  if (Buffer.isBuffer(image)) return writeFileSync(path, image);
  mkdirSync(path, { recursive: true });
  for (const [name, child] of image) writeImage(join(path, name), child);
}

export function treeOf(image) {
  if (Buffer.isBuffer(image)) return Object.assign(new DurableFile(), { synced: image });
  const names = new Map([...image].map(([name, child]) => [name, treeOf(child)]));
  return Object.assign(new DurableDirectory(), { synced: names, visible: names });
}

/** The image after a power loss in which nothing arrived, not even as zeros, that had not been synced. */
export function onlySynced({ synced }) {
  return Buffer.isBuffer(synced) ? synced : new Map([...synced].map(([name, node]) => [name, onlySynced(node)]));
}
