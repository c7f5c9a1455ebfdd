import type * as Client from '@modelcontextprotocol/client';
import type * as Stdio from '@modelcontextprotocol/client/stdio';
import type { spawn } from 'cross-spawn';
import { lazyImport } from '../input/lazy-import.js';

const loadSpawn = lazyImport(() => import('cross-spawn'), 'cross-spawn');
const loadClient = lazyImport(() => import('@modelcontextprotocol/client'), '@modelcontextprotocol/client');
const loadStdio = lazyImport(() => import('@modelcontextprotocol/client/stdio'), '@modelcontextprotocol/client/stdio');

/** The protocol's package, once `loadSdk` has resolved. A static import that failed once would fail for good. */
export let sdk: typeof Client & typeof Stdio & { crossSpawn: typeof spawn };

export async function loadSdk(): Promise<void> {
  sdk ??= { crossSpawn: (await loadSpawn()).spawn, ...(await loadClient()), ...(await loadStdio()) };
}
