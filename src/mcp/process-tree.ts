import { spawn, spawnSync, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { systemCodeOf } from '../errors.js';
import { readProcessTable, type ProcessRow } from './process-table.js';

/** Windows has no process groups: there, only the tree's root and its streams can be watched. */
export const HAS_GROUPS: boolean = process.platform !== 'win32';

/** Its stdin ends when the app dies, however it dies. An app that exits first writes more groups there. */
const WATCHDOG = 'read more; kill -s TERM -- "-$1" $more; sleep 1; kill -s KILL -- "-$1" $more';
/** After this long unseen, a group's id may be a stranger's. It then takes a known member to make it ours. */
const GROUP_TRUSTED_MS = 10_000;
const SURVEY_DELAY_MS = 500;

const living = new Set<ProcessTree>();

function abandonAll(): void {
  for (const tree of living) tree.abandon();
}

/** A server and all that it has started, in its own process group or in others. It ends with the app. */
export class ProcessTree {
  /** Its close has begun. */
  isEnding = false;
  readonly #root: ChildProcess;
  readonly #id: number;
  readonly #watchdog: ChildProcess | undefined;
  /** Those not yet seen to be gone. One that is never comes back: its id may be given to another process. */
  #groups = new Set<number>();
  #identities = new Set<string>();
  #surveyedAt = 0;
  #surveyTimer: NodeJS.Timeout | undefined;

  constructor(root: ChildProcess, onError: (error: Error) => void) {
    this.#root = root;
    this.#id = root.pid as number;
    if (living.size === 0) process.on('exit', abandonAll);
    living.add(this);
    if (!HAS_GROUPS) return;
    this.#groups.add(this.#id);
    const args = ['-c', WATCHDOG, 'mcp-watchdog', String(this.#id)];
    const env = { PATH: process.env.PATH };
    this.#watchdog = spawn('/bin/sh', args, { stdio: ['pipe', 'ignore', 'ignore'], detached: true, env });
    for (const emitter of [this.#watchdog, this.#watchdog.stdin]) emitter?.on('error', onError);
  }

  get isRootAlive(): boolean {
    return this.#root.exitCode === null && this.#root.signalCode === null;
  }

  /** Finds the descendants, which can be done only while their parents live. False if it cannot tell. */
  survey(): boolean {
    if (!HAS_GROUPS) return true;
    this.#groups = new Set([...this.#groups].filter((id) => signalGroup(id, 0)));
    if (this.#groups.size === 0) return true;
    let table: ProcessRow[];
    try {
      table = readProcessTable();
    } catch {
      return false;
    }
    const trusted = this.#trustedGroups();
    const members = relativesOf(table, (row) => trusted.includes(row.group) || this.#identities.has(row.identity));
    const hidden = trusted.filter((id) => !members.some(({ group }) => group === id));
    this.#groups = new Set([...hidden, ...members.filter(({ isZombie }) => !isZombie).map(({ group }) => group)]);
    this.#identities = new Set(members.map(({ identity }) => identity));
    this.#surveyedAt = performance.now();
    return true;
  }

  /** So that what a call has started is still known if the server crashes. Only Linux tells without running a program. */
  surveySoon(): void {
    if (process.platform !== 'linux' || this.isEnding) return;
    this.#surveyTimer ??= setTimeout(() => {
      this.#surveyTimer = undefined;
      this.survey();
    }, SURVEY_DELAY_MS).unref();
  }

  isGone(): boolean {
    return this.survey() && this.#groups.size === 0;
  }

  signal(signal: 'SIGTERM' | 'SIGKILL'): void {
    // A failure shows as a tree that does not go.
    if (!HAS_GROUPS) return this.#taskkill(signal, (...call) => spawn(...call).on('error', () => {}));
    this.survey();
    for (const id of this.#trustedGroups()) signalGroup(id, signal);
  }

  /** The app exits now. A close under way has had all the time that the app would give it. */
  abandon(): void {
    if (!HAS_GROUPS) return this.#taskkill('SIGKILL', spawnSync);
    if (this.isEnding) return this.signal('SIGKILL');
    this.survey();
    const targets = this.#trustedGroups().map((id) => -id);
    this.#watchdog?.stdin?.write(`${targets.join(' ')}\n`);
  }

  /** Lets the app exit, which ends what is left. */
  unref(): void {
    this.#root.unref();
    this.#watchdog?.unref();
  }

  /** Once it is gone. */
  async release(): Promise<void> {
    clearTimeout(this.#surveyTimer);
    living.delete(this);
    if (living.size === 0) process.off('exit', abandonAll);
    this.#watchdog?.ref();
    if (this.#watchdog?.pid && this.#watchdog.kill('SIGKILL')) await once(this.#watchdog, 'close');
  }

  #trustedGroups(): number[] {
    const isFresh = performance.now() - this.#surveyedAt < GROUP_TRUSTED_MS;
    return [...this.#groups].filter((id) => isFresh || id === this.#id);
  }

  #taskkill(signal: string, run: (command: string, args: string[], options: object) => unknown): void {
    if (!this.isRootAlive) return; // Its pid may be another's by now.
    const args = ['/pid', String(this.#id), '/T', ...(signal === 'SIGKILL' ? ['/F'] : [])];
    run('taskkill', args, { stdio: 'ignore', windowsHide: true });
  }
}

/** The known processes, with their children and the other members of their groups, and so on. */
function relativesOf(table: readonly ProcessRow[], isKnown: (row: ProcessRow) => boolean): ProcessRow[] {
  const found = new Set(table.filter(isKnown));
  for (const { pid, group } of found) {
    for (const row of table) if (row.parent === pid || row.group === group) found.add(row);
  }
  return [...found];
}

/** Whether the group has a member, dead or alive. */
function signalGroup(id: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-id, signal);
  } catch (error) {
    return systemCodeOf(error) !== 'ESRCH';
  }
}
