import fs from 'node:fs';
import { basename, dirname, relative, sep } from 'node:path';
import { beginSync, DurableDirectory, DurableFile, treeOf } from './durable-tree.js';

/** The ways in which each call can fail. */
export const FAULTS = {
  openSync: ['EMFILE', 'ENOSPC'],
  writeSync: ['ENOSPC', 'EIO', 'short write'],
  writeFileSync: ['ENOSPC'],
  ftruncateSync: ['EIO'],
  futimesSync: ['EIO'],
  utimesSync: ['EIO'],
  fdatasync: ['EIO'],
  fsync: ['EIO'],
  renameSync: ['ENOSPC'],
  linkSync: ['EXDEV'],
  unlinkSync: ['EIO'],
  mkdirSync: ['ENOSPC'],
  rmdirSync: ['EIO'],
  rm: ['EIO'],
  readSync: ['EIO'],
  readFileSync: ['EMFILE'],
  readdirSync: ['EMFILE'],
  statSync: ['EIO'],
  fstatSync: ['EIO'],
};

export const isRead = (call) => /read|stat/.test(call);

/**
 * Watches the real file calls below `root`, which holds `image`, while `run` runs. `before(call)` may name a fault for
 * each. Syncs are not passed on: they move changes to the durable tree, and end in a random order.
 */
export async function onSimulatedDisk({ root, image, tree = treeOf(image), random, before }, run) {
  const openNodes = new Map();
  const nodeAt = (path) =>
    relative(root, path)
      .split(sep)
      .reduce((node, name) => (name ? node?.visible.get(name) : node), tree);
  const name = (path, node) => {
    nodeAt(dirname(path))?.change([basename(path), node]);
    return node;
  };
  const makeDirectory = (path) => {
    if (nodeAt(path)) return;
    makeDirectory(dirname(path));
    name(path, new DurableDirectory());
  };
  const openFile = (path, flags) => {
    const node = nodeAt(path) ?? name(path, new DurableFile());
    if (flags === 'w') node.unsynced.push({ length: 0 });
    return node;
  };

  const effects = {
    openSync: (fd, path, flags) => openNodes.set(fd, openFile(path, flags)),
    closeSync: (_, fd) => openNodes.delete(fd),
    writeSync: (count, fd, bytes, offset, _length, position) =>
      openNodes.get(fd).unsynced.push({ position, bytes: Buffer.from(bytes.subarray(offset, offset + count)) }),
    writeFileSync: (_, path, bytes) => openFile(path, 'w').unsynced.push({ position: 0, bytes: Buffer.from(bytes) }),
    ftruncateSync: (_, fd, length) => openNodes.get(fd).unsynced.push({ length }),
    renameSync(_, from, to) {
      if (dirname(from) === dirname(to))
        return nodeAt(dirname(to)).change([basename(to), nodeAt(from)], [basename(from)]);
      name(to, nodeAt(from));
      return name(from);
    },
    linkSync: (_, from, to) => name(to, nodeAt(from)),
    mkdirSync: (_, path) => makeDirectory(path),
    unlinkSync: (_, path) => name(path),
    rmdirSync: (_, path) => name(path),
    rm: (_, path) => name(path),
  };

  const sync = (fd, callback, fault) => {
    const end = beginSync(openNodes.get(fd));
    const wait = (turns) => {
      if (turns > 0) return setImmediate(wait, turns - 1);
      callback(end(!fault) ? null : systemError(fault || 'EIO'));
    };
    wait(1 + random(3));
  };

  const perform = (call, original, args) => {
    const fault = call in FAULTS ? before(call, tree) : undefined;
    if (call === 'fsync' || call === 'fdatasync') return sync(...args, fault);
    if (fault && call !== 'writeSync') throw systemError(fault);
    // A write that fails may have written a part.
    if (fault) args[3] = Math.ceil(args[3] / 2);
    const result = original(...args);
    effects[call]?.(result, ...args);
    if (fault && fault !== 'short write') throw systemError(fault);
    return result;
  };

  // Node builds some of these calls on others.
  let isInside = false;
  const patches = [...Object.keys(FAULTS), 'closeSync'].map((call) => {
    const owner = call === 'rm' ? fs.promises : fs;
    const original = owner[call];
    owner[call] = (...args) => {
      const isOurs = typeof args[0] === 'number' ? openNodes.has(args[0]) : String(args[0]).startsWith(root);
      if (isInside || !isOurs) return original(...args);
      isInside = true;
      try {
        return perform(call, original, args);
      } finally {
        isInside = false;
      }
    };
    return () => (owner[call] = original);
  });
  try {
    await run();
    return { tree, leakedDescriptors: openNodes.size };
  } finally {
    for (const restore of patches) restore();
  }
}

function systemError(code) {
  return Object.assign(new Error(`simulated ${code}`), { code });
}
