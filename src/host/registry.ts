import { portsOf, type HostList, type HostPort } from '../session/hosts.js';
import type { HostBase } from './base.js';
import type { HostCore } from './core.js';

/** A host as sessions see it, with the way back to its inside. */
export interface PortOnHost extends HostPort {
  readonly base: HostBase;
}

/** For hosts that have passed their rule. */
export function basesOf(hosts: HostList | undefined): HostBase[] {
  return (portsOf(hosts) as PortOnHost[]).map(({ base }) => base);
}

export function isCore(base: HostBase): base is HostCore {
  return base.kind !== 'store';
}
