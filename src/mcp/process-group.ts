import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { systemCodeOf } from '../errors.js';

/** Windows has no process groups: there, only the tree's root and its streams can be watched. */
export const HAS_GROUPS: boolean = process.platform !== 'win32';

/** Its stdin ends when the app dies, however it dies. */
const WATCHDOG = 'read _; kill -s TERM -- "-$1" && sleep 1 && kill -s KILL -- "-$1"';

/** A server and all that it has started. It ends with the app, even if that is killed. */
export class ProcessGroup {
  readonly #id: number;
  readonly #watchdog: ChildProcess | undefined;
  #isGone = !HAS_GROUPS;

  constructor(leaderPid: number, onError: (error: Error) => void) {
    this.#id = leaderPid;
    if (!HAS_GROUPS) return;
    const args = ['-c', WATCHDOG, 'mcp-watchdog', String(leaderPid)];
    const env = { PATH: process.env.PATH };
    this.#watchdog = spawn('/bin/sh', args, { stdio: ['pipe', 'ignore', 'ignore'], detached: true, env }).on(
      'error',
      onError,
    );
  }

  /** Once true, for good: the id may then be given to another process. */
  isGone(): boolean {
    return (this.#isGone ||= !signalGroup(this.#id, 0) || (process.platform === 'linux' && !hasLiveMember(this.#id)));
  }

  signal(signal: 'SIGTERM' | 'SIGKILL'): void {
    if (HAS_GROUPS) {
      if (!this.#isGone) signalGroup(this.#id, signal);
      return;
    }
    const args = ['/pid', String(this.#id), '/T', ...(signal === 'SIGKILL' ? ['/F'] : [])];
    // A failure shows as a tree that does not go.
    spawn('taskkill', args, { stdio: 'ignore', windowsHide: true }).on('error', () => {});
  }

  async endWatchdog(): Promise<void> {
    if (this.#watchdog?.kill('SIGKILL')) await once(this.#watchdog, 'close');
  }
}

/** Whether the group has a member, dead or alive. */
function signalGroup(id: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-id, signal);
  } catch (error) {
    return systemCodeOf(error) !== 'ESRCH';
  }
}

/** A zombie still takes signals, for ever in a container whose first process reaps nothing. */
function hasLiveMember(groupId: number): boolean {
  return readdirSync('/proc').some((pid) => {
    if (!/^\d+$/.test(pid)) return false;
    try {
      const stat = readFileSync(`/proc/${pid}/stat`, 'latin1');
      // The fields follow the program's name, which may hold anything.
      const [state, , group] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
      return Number(group) === groupId && state !== 'Z' && state !== 'X';
    } catch {
      return false; // It ended while we looked.
    }
  });
}
