import type { SessionHost } from '../session/hosts.js';
import type { HostCore } from './core.js';

const cores = new WeakMap<SessionHost, HostCore>();

export function registerCore(host: SessionHost, core: HostCore): void {
  cores.set(host, core);
}

/** For a host that has passed the `sessionHost` rule. */
export function coreOf(host: SessionHost): HostCore {
  return cores.get(host) as HostCore;
}
