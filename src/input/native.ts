import { TansrSdkError } from '../errors.js';
import { findInstalled, requireInstalled } from './installed.js';
import { isShortage, lazyImport } from './lazy-import.js';

// Native packages find their binaries beside their own files, so they are never bundled: each is loaded from where it is
// installed.

const NATIVE = {
  'fs-native-extensions': { neededBy: 'Storage in files', otherwise: 'store in PostgreSQL' },
  '@napi-rs/keyring': { neededBy: 'The OS keyring', otherwise: 'pass your own `key`' },
} as const;

type NativePackage = keyof typeof NATIVE;

export interface Locking {
  tryLock(fd: number, options?: { shared: boolean }): boolean;
  unlock(fd: number): void;
}

export const loadLocking: () => Promise<Locking> = lazyImport(async () => {
  const runtime = runtimeWithoutLocks();
  if (runtime) throw unsupported('fs-native-extensions', `cannot run on ${runtime}. Use Node, or Bun 1.5 or later`);
  return loadNative<Locking>('fs-native-extensions');
});

export const loadKeyring: () => Promise<typeof import('@napi-rs/keyring')> = lazyImport(async () =>
  loadNative('@napi-rs/keyring'),
);

/** For a process that will load it. A search while descriptors are short would find nothing. */
export const findKeyring: () => Promise<string> = lazyImport(async () => pathOfNative('@napi-rs/keyring'));

function pathOfNative(name: NativePackage): string {
  const path = findInstalled(name);
  if (path) return path;
  throw unsupported(name, 'is not installed where this program runs. Ship it in a node_modules beside the bundle');
}

function loadNative<T>(name: NativePackage): T {
  const path = pathOfNative(name);
  try {
    return requireInstalled<T>(path);
  } catch (error) {
    if (isShortage(error)) throw error;
    const problem = `has no build that loads on this system (${process.platform}-${process.arch})`;
    throw unsupported(name, `${problem}. Use macOS, Windows or a Linux with glibc, which Alpine lacks`, error);
  }
}

/** These load the package, and then end the process at its first call: they lack a function of libuv. */
function runtimeWithoutLocks(): string | undefined {
  const { deno, bun } = process.versions;
  if (deno) return `Deno ${deno}`;
  const [major = 0, minor = 0] = bun?.split('.').map(Number) ?? [];
  return major === 1 && minor < 5 ? `Bun ${bun}` : undefined;
}

function unsupported(name: NativePackage, problem: string, cause?: unknown): TansrSdkError {
  const { neededBy, otherwise } = NATIVE[name];
  const message = `${neededBy} needs the native package ${name}, which ${problem}, or ${otherwise}.`;
  return new TansrSdkError('runtime_unsupported', message, { cause });
}
