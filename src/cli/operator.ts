import { Access } from '../host/access.js';
import type { AuthorizationRequest } from '../host/authorize.js';
import { coreOf } from '../host/registry.js';
import { identifier } from '../input/options.js';
import type { Data, DataOptions } from './data.js';
import type { OutputOptions } from './output.js';

export interface OperatorOptions extends DataOptions, OutputOptions {
  readonly endUser?: string;
  /** The moment that `--idle` means, in milliseconds since 1970. */
  readonly idle?: number;
}

/** The fields that every request of the operator has. */
export interface Operator {
  readonly all: boolean;
  readonly endUserId: string | undefined;
  readonly authorization: { readonly token: string | undefined };
}

/** The operator reaches everyone's sessions, unless the app's own hosts are bound to one end user. */
export function operatorOn({ hosts }: Data, { endUser }: OperatorOptions): Operator {
  if (endUser !== undefined) identifier(endUser, '--end-user');
  return {
    all: hosts.every((host) => coreOf(host).access.defaultOwner.endUserId === null),
    endUserId: endUser,
    authorization: { token: process.env.TANSR_BACKEND_TOKEN?.trim() || undefined },
  };
}

/** The hosts' rule for whose sessions a request covers, for those that only the store has. */
export function accessOn({ hosts: [host], store }: Data, { scope }: DataOptions): Access {
  return host ? coreOf(host).access : new Access({ store, applicationScopeId: scope });
}

/** The store has no `authorize` of its own, so the hosts' is asked before a command goes to it directly. */
export async function authorizeOnStore(
  data: Data,
  options: OperatorOptions,
  operation: AuthorizationRequest['operation'],
  sessionId: string,
): Promise<void> {
  const request = { ...operatorOn(data, options), sessionId };
  for (const host of data.hosts) await coreOf(host).access.authorize(operation, request);
}
