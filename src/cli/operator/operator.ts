import { existsSync, readdirSync, rmdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Hosts, HostsDescription, PartDescription, Selection, SessionRow } from '../../extensions/index.js';
import type { DataOptions } from '../data-options.js';
import { commandError, EXIT, exitOnceWritten, reportFailure, usageError } from '../exit.js';
import { noteCreated, openHosts, type Opening } from '../open-hosts.js';
import { note, type OutputOptions } from '../output.js';
import { describeMissing } from './outcome.js';

export type Part = PartDescription['part'];

export interface OperatorOptions extends DataOptions, OutputOptions {
  readonly defaultScope?: boolean;
  readonly endUser?: string;
  /** The moment that `--idle` means, in milliseconds since 1970. */
  readonly idle?: number;
}

export interface Authorized {
  readonly authorization: { readonly token: string | undefined };
}

/** A whole command: nothing may follow it. */
export async function asOperator(
  options: OperatorOptions,
  work: (operator: Operator) => Promise<void>,
  opening: Opening = { create: false },
): Promise<void> {
  try {
    await withOperator(options, opening, work);
  } finally {
    // The app's module may have opened a database pool or a Redis client.
    if (options.config !== undefined) exitOnceWritten();
  }
}

export async function withOperator(
  options: OperatorOptions,
  opening: Opening,
  work: (operator: Operator) => Promise<void>,
): Promise<void> {
  const isNew = options.dir !== undefined && !existsSync(options.dir);
  let created: string | undefined;
  const hosts = await openHosts(options, { ...opening, onCreate: (directory) => (created = directory) });
  try {
    const description = await hosts.describe();
    if (!opening.create) requireData(description);
    await work(new Operator(hosts, description, options));
  } finally {
    await hosts[Symbol.asyncDispose]().catch(reportFailure);
    if (created !== undefined && !(isNew && removeIfUnused(created))) noteCreated(created);
  }
}

/** For a command that deletes nothing: what it writes would bind an app that has no backend to `--base-url`. */
export function withoutBackend<Options extends DataOptions>(options: Options): Options {
  return { ...options, baseUrl: undefined };
}

/** Status 1, unless the command has done all that it was asked. */
export function failUnless(isComplete: boolean): void {
  if (!isComplete) process.exitCode = EXIT.failed;
}

/** The handle, and what the options say in its terms. */
export class Operator {
  readonly hosts: Hosts;
  readonly description: HostsDescription;
  /** Never `TANSR_TOKEN`, which is the model's key. */
  readonly authorized: Authorized = { authorization: { token: process.env.TANSR_BACKEND_TOKEN?.trim() || undefined } };
  readonly #options: OperatorOptions;

  constructor(hosts: Hosts, description: HostsDescription, options: OperatorOptions) {
    this.hosts = hosts;
    this.description = description;
    this.#options = options;
  }

  /** The operator reaches everyone's sessions, unless the app's own hosts are bound to one end user. */
  get all(): boolean {
    return this.description.endUserId === undefined;
  }

  get applicationScopeId(): Selection['applicationScopeId'] {
    return this.#options.defaultScope ? null : this.#options.scope;
  }

  /** Without ids, the options alone select. */
  select(ids: readonly string[] = []): Selection & Authorized {
    const { all, applicationScopeId } = this;
    const { endUser: endUserId, idle: idleSince } = this.#options;
    const sessionIds = ids.length > 0 ? ids : undefined;
    return { ...this.authorized, all, applicationScopeId, endUserId, idleSince, sessionIds };
  }

  /** Each of them must be there. */
  async find(ids: readonly string[]): Promise<SessionRow[]> {
    if (ids.length === 0) return [];
    const { sessions } = await this.hosts.list(this.select(ids));
    const found = new Set(sessions.map(({ sessionId }) => sessionId));
    const unknown = ids.find((id) => !found.has(id));
    if (unknown === undefined) return sessions;
    const whose = this.#options.endUser === undefined ? '' : ' of that end user';
    throw commandError('session_not_found', `There is no session "${unknown}"${whose}. See \`tansr-hosts list\`.`);
  }

  /** After a typo, "not found" would be said of someone who does not exist, and believed of the one who was meant. */
  async requireEndUser(): Promise<void> {
    const { endUser } = this.#options;
    if (endUser === undefined) return this.requireScope();
    const { sessions } = await this.hosts.list({ ...this.select(), idleSince: undefined, limit: 1 });
    if (sessions.length === 0)
      throw commandError('session_not_found', `Nothing of the end user "${endUser}" is stored. Check the id.`);
  }

  /** With a mistyped scope, a nightly job would succeed for ever, and do nothing. */
  async requireScope(): Promise<void> {
    const { hosts, authorized, all, applicationScopeId } = this;
    if (typeof applicationScopeId !== 'string') return;
    const inScope = { ...authorized, applicationScopeId };
    if ((await hosts.list({ ...inScope, all, limit: 1 })).sessions.length > 0) return;
    if ((await hosts.erasures(inScope)).length > 0) return;
    throw commandError('session_not_found', `Nothing is known of the scope "${applicationScopeId}". Check --scope.`);
  }

  has(part: Part): boolean {
    return this.description.parts.some((one) => one.part === part);
  }

  /** For a result that has no place to say so itself. */
  noteMissing(): void {
    for (const line of describeMissing(this.description.missing)) note(line);
  }

  /** For a call that takes no selection, and so would reach further than the option says. */
  refuseNarrowerScope(): void {
    const { applicationScopeId = this.description.applicationScopeId } = this;
    if (applicationScopeId === this.description.applicationScopeId) return;
    throw usageError('This command reaches every scope of these hosts. Leave the scope out, or set it in the module.');
  }

  /** One error before any session is closed or asked about, in place of the same failure for each. */
  requireBackendFor(parts: readonly Part[]): void {
    const hosts = this.description.parts.filter(({ part }) => part !== 'store' && parts.includes(part));
    if (hosts.length === 0 && this.#options.baseUrl !== undefined) {
      throw usageError('A backend confirms only deletes from a cache or an archive. Name one, or drop --base-url.');
    }
    for (const { part, backend } of hosts) {
      const what = `Deletes from this ${part} must be confirmed by the app's backend`;
      if (backend === 'required') throw commandError('authorization_not_configured', `${what}, and none is given.`);
      if (backend === 'given' && !this.authorized.authorization.token)
        throw commandError('unauthorized', `${what}, which needs a token.`);
    }
  }
}

/** Otherwise a mistyped schema, or a relative path in the app's module, would pass for an app without sessions. */
function requireData({ parts }: HostsDescription): void {
  const places = new Set(parts.flatMap(({ location }) => location ?? []));
  if (places.size === 0 || parts.some(({ exists }) => exists)) return;
  throw commandError(
    'medium_not_found',
    `Nothing is stored at ${[...places].join(', ')}. Check the path or the schema.`,
  );
}

/** Bad input and a dry run leave nothing that would later pass for an app's directory. */
function removeIfUnused(root: string): boolean {
  const directories = readdirSync(root).map((name) => join(root, name));
  if (directories.some((directory) => readdirSync(directory).length > 0)) return false;
  for (const directory of [...directories, root]) rmdirSync(directory);
  return true;
}
