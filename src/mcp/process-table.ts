import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { systemCodeOf } from '../errors.js';

export interface ProcessRow {
  readonly pid: number;
  readonly parent: number;
  readonly group: number;
  /** With its start time, since a pid is used again. */
  readonly identity: string;
  /** It has ended, but still takes signals: for ever in a container whose first process reaps nothing. */
  readonly isZombie: boolean;
}

/** It ended while we looked, or is another user's and hidden from us. */
const NOT_THERE = ['ENOENT', 'ESRCH', 'EACCES', 'EPERM'];

/** Every process that we may see. It throws rather than give a part. Synchronous, since it is also read at exit. */
export function readProcessTable(): ProcessRow[] {
  if (process.platform !== 'linux') return readPs();
  return readdirSync('/proc').flatMap((name) => (/^\d+$/.test(name) ? readStat(name) : []));
}

export function readPs(): ProcessRow[] {
  const args = ['-A', '-o', 'pid=,ppid=,pgid=,stat=,lstart='];
  const table = execFileSync('/bin/ps', args, { encoding: 'latin1', maxBuffer: Infinity, stdio: 'pipe' });
  return table
    .trim()
    .split('\n')
    .map((line) => {
      const [pid, parent, group, state = '', ...start] = line.trim().split(/\s+/);
      const identity = `${pid} ${start.join(' ')}`;
      return { pid: Number(pid), parent: Number(parent), group: Number(group), identity, isZombie: state[0] === 'Z' };
    });
}

function readStat(pid: string): ProcessRow[] {
  let stat: string;
  try {
    stat = readFileSync(`/proc/${pid}/stat`, 'latin1');
  } catch (error) {
    if (NOT_THERE.includes(systemCodeOf(error) ?? '')) return [];
    throw error;
  }
  // The fields follow the program's name, which may hold anything.
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  const [state, parent, group] = fields;
  // A process whose first thread has ended is shown as a zombie while its others run.
  const isZombie = (state === 'Z' || state === 'X') && Number(fields[17]) <= 1;
  const identity = `${pid} ${fields[19]}`;
  return [{ pid: Number(pid), parent: Number(parent), group: Number(group), identity, isZombie }];
}
