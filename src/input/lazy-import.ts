import { closeSync, openSync } from 'node:fs';
import { devNull } from 'node:os';
import { systemCodeOf } from '../errors.js';
import { findInstalled, requireOutsideSandbox } from './installed.js';

/** `import()` reads a package's files side by side: zod alone takes about 90 descriptors. */
const DESCRIPTORS_FOR_A_PACKAGE = 128;
/** Enough for our own few chunks, or for `require`, which reads one file at a time. */
const LEAST_DESCRIPTORS = 8;

/**
 * A loader for a module that is needed only sometimes: `lazyImport(() => import('yaml'), 'yaml')`. The `import()` stays
 * with the caller, where bundlers can see it. Leave `packageName` out for a module of our own.
 *
 * Node remembers a failed `import()`, and even a `package.json` that it could not open, for the life of the process.
 * So none is begun while descriptors are short: the call rejects with `EMFILE`, and the next one tries again.
 */
export function lazyImport<T>(load: () => Promise<T>, packageName?: string): () => Promise<T> {
  let loading: Promise<T> | undefined;
  const attempt = async (): Promise<T> => {
    const shortage = shortageOf(LEAST_DESCRIPTORS);
    if (shortage) throw shortage;
    if (packageName === undefined) return load();
    const required = shortageOf(DESCRIPTORS_FOR_A_PACKAGE) && requireIfPossible<T>(packageName);
    // Other work may take the descriptors while the import is under way. In an ES module bundle, a CommonJS package
    // cannot reach Node's own modules. And jest in its default mode cannot load an ES module.
    return required ?? load().catch((error: unknown) => requireIfPossible<T>(packageName) ?? Promise.reject(error));
  };
  return () =>
    (loading ??= attempt().catch((error: unknown) => {
      loading = undefined;
      throw error;
    }));
}

/** The system's error, if `count` more files cannot be open at once. */
function shortageOf(count: number): Error | undefined {
  const descriptors: number[] = [];
  try {
    while (descriptors.length < count) descriptors.push(openSync(devNull, 'r'));
    return undefined;
  } catch (error) {
    return isShortage(error) ? (error as Error) : undefined;
  } finally {
    for (const descriptor of descriptors) closeSync(descriptor);
  }
}

export function isShortage(error: unknown): boolean {
  return ['EMFILE', 'ENFILE'].includes(systemCodeOf(error) ?? '');
}

/** `require` forgets its failures. In an app's bundle there may be no package for it to find. */
function requireIfPossible<T>(packageName: string): T | undefined {
  try {
    const path = findInstalled(packageName);
    if (!path) return undefined;
    const exports = requireOutsideSandbox<T>(path);
    return { default: exports, ...exports };
  } catch {
    return undefined;
  }
}
