import { randomUUID } from 'node:crypto';
import { TansrSdkError } from '../errors.js';
import { invalidOption } from '../input/options.js';
import type { ModelClient } from '../model/client.js';
import { ownMessages, type Message } from '../model/messages.js';
import { resolveModel } from '../model/source.js';
import type { Owner } from '../store/ownership.js';
import type { SessionStore } from '../store/session-store.js';
import { ownerAcross, portsOf, sharedStore, type HostPort } from './hosts.js';
import type { SessionOptions } from './options.js';

export type OpenMode = 'fresh' | 'resume' | 'auto';

/** A request for a session, with every question settled that needs no I/O. */
export interface Plan {
  /** The public call, for messages. */
  readonly call: string;
  readonly options: SessionOptions;
  readonly mode: OpenMode;
  /** How long to wait for a busy lease. */
  readonly waitMs: number;
  readonly sessionId: string;
  readonly store: SessionStore | undefined;
  readonly hosts: readonly HostPort[];
  /** `undefined` where neither a host nor the caller says whose the session is. */
  readonly owner: Owner | undefined;
  readonly model: { readonly client: ModelClient; readonly model: string } | undefined;
  readonly initialMessages: readonly Message[];
}

/** `options` have passed their rules; this checks how they fit together. */
export function planSession(
  call: string,
  options: SessionOptions,
  opening: { mode?: OpenMode; waitMs?: number } = {},
): Plan {
  const { resume, capabilities } = options;
  const mode = opening.mode ?? (resume ? 'resume' : 'fresh');
  if (resume && (options.sessionId ?? resume.sessionId) !== resume.sessionId) {
    throw invalidOption(`${call}.sessionId`, 'differs from resume.sessionId. Give only one');
  }
  if (mode === 'resume' && options.initialMessages) {
    throw invalidOption(`${call}.initialMessages`, 'is for a new session. Use append() on a resumed one');
  }
  for (const feature of ['mcp', 'skills'] as const) {
    if (options[feature] && capabilities?.[feature] === false) {
      throw new TansrSdkError(
        'capability_disabled',
        `${call}.${feature} is given, but capabilities.${feature} is false. Drop one.`,
      );
    }
  }
  const model = resolveModel(options, call);
  for (const feature of ['tools', 'mcp', 'skills'] as const) {
    if (options[feature] && !model)
      throw invalidOption(`${call}.${feature}`, 'needs a model. Give one, or leave it out');
  }

  const hosts = portsOf(options.hosts);
  const store = sharedStore(hosts, [options.store, resume?.store], call);
  if (mode === 'resume' && !store) throw invalidOption(`${call}.resume.store`, 'is required');

  return {
    call,
    options,
    mode,
    waitMs: opening.waitMs ?? 0,
    sessionId: resume?.sessionId ?? options.sessionId ?? randomUUID(),
    store,
    hosts,
    owner: ownerAcross(hosts, options.endUserId),
    model,
    initialMessages: ownMessages(options.initialMessages ?? [], `${call}.initialMessages`),
  };
}
