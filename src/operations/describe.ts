import { callerRules, type Caller } from '../host/options.js';
import type { Parts } from '../host/parts.js';
import { checkOptions, invalidOption, oneOf, required } from '../input/options.js';
import type { LogOwner } from '../journal/driver.js';
import { findUnknownHosts, forgetParts, type MissingPart } from '../store/known-parts.js';

/** One of the parts that a handle was given. */
export interface PartDescription {
  readonly part: LogOwner;
  /** `undefined` for an app's own store. */
  readonly location: string | undefined;
  /** Whether anything has been written there. */
  readonly exists: boolean;
  /** Whether this handle encrypts it. `undefined` for an app's own store. */
  readonly sealed: boolean | undefined;
  /** Whether a backend must confirm its deletes, and whether this handle has that backend. */
  readonly backend: 'none' | 'given' | 'required';
}

export interface HostsDescription {
  readonly applicationScopeId: string | undefined;
  /** The end user that the hosts are bound to. */
  readonly endUserId: string | undefined;
  readonly parts: PartDescription[];
  /** The parts that these know of, and that the handle was not given. */
  readonly missing: MissingPart[];
}

export interface ForgetRequest extends Pick<Caller, 'authorization'> {
  readonly part: LogOwner;
}

/** It tells nothing of any session, so `authorize` is not asked. */
export function describe(parts: Parts): Promise<HostsDescription> {
  const { applicationScopeId, endUserId } = parts.hostsOwn;
  return parts.operate('describe', async () => {
    const described: PartDescription[] = [];
    for (const { kind, journal } of parts.given) {
      const medium = await journal?.medium.openToRead({ fresh: true });
      const isRequired = medium?.document?.requiresConfirmation;
      const isGiven = parts.cores.some((core) => core.kind === kind && core.baseUrl !== undefined);
      const exists = await (journal?.exists() ?? parts.store.list({ limit: 1 }).then(({ length }) => length > 0));
      described.push({
        part: kind,
        location: journal?.location,
        exists,
        sealed: medium?.keys.sealing,
        backend: isGiven ? 'given' : isRequired ? 'required' : 'none',
      });
    }
    const missing = await parts.missing({ all: endUserId === null });
    return {
      applicationScopeId: applicationScopeId ?? undefined,
      endUserId: endUserId ?? undefined,
      parts: described,
      missing,
    };
  });
}

/** Says that a part which was not given is gone for good, so that calls without it can be complete. */
export async function forgetPart(parts: Parts, request: ForgetRequest): Promise<MissingPart[]> {
  checkOptions('forgetPart', request, {
    part: required(oneOf('store', 'archive', 'cache')),
    authorization: callerRules.authorization,
  });
  const selection = { authorization: request.authorization, all: parts.hostsOwn.endUserId === null };
  return parts.runToItsEnd('forgetPart', async () => {
    await parts.authorize('maintain', selection);
    if (parts.journals.length === 0)
      throw invalidOption('forgetPart', 'needs a store or a host of ours, in which to record that');
    await parts.requireData();
    const missing = (await parts.missing(selection, await parts.findAll())).filter(({ part }) => part === request.part);
    if (missing.length === 0 && (await findUnknownHosts(parts.given)).includes(request.part))
      missing.push({ part: request.part, location: undefined });
    if (missing.length > 0) await forgetParts(parts.given, request.part);
    return missing;
  });
}
