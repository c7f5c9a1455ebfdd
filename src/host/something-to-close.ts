import { invalidOption } from '../input/options.js';
import type { ShutdownOptions } from './shutdown-options.js';

/** A shutdown finds nothing by itself. Given nothing, it would end the app as if all were saved. */
export function requireSomethingToClose(call: string, options: ShutdownOptions | undefined): void {
  if (options?.hosts ?? options?.servers ?? options?.sessions ?? options?.mcp ?? options?.deletes) return;
  throw invalidOption(call, 'has nothing to close. Give it hosts, servers, sessions or mcp, once they exist');
}
