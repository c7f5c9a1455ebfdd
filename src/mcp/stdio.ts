import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { ReadBuffer, serializeMessage, type JSONRPCMessage, type Transport } from '@modelcontextprotocol/client';
import { getDefaultEnvironment } from '@modelcontextprotocol/client/stdio';
import { systemCodeOf, TansrSdkError } from '../errors.js';
import type { StdioServer } from './options.js';

const WINDOWS = process.platform === 'win32';
const KILL_WAIT_MS = 5000;
/** Its stdin ends when the app dies, however it dies. */
const WATCHDOG = 'read _; kill -s TERM -- "-$1" && sleep 1 && kill -s KILL -- "-$1"';

/** Runs a server in a process group of its own. `close` resolves only when the group and its streams are gone. */
export class StdioTransport implements Transport {
  onclose?: Transport['onclose'];
  onerror?: Transport['onerror'];
  onmessage?: Transport['onmessage'];
  readonly #server: StdioServer;
  readonly #graceMs: number;
  readonly #forced: AbortSignal;
  #child: ChildProcess | undefined;
  #watchdog: ChildProcess | undefined;
  #streamsClosed = false;
  #closing: Promise<void> | undefined;

  constructor(server: StdioServer, graceMs: number, forced: AbortSignal) {
    this.#server = server;
    this.#graceMs = graceMs;
    this.#forced = forced;
  }

  async start(): Promise<void> {
    const { command, args = [], cwd, env } = this.#server;
    const child = spawn(command, args, {
      cwd,
      env: { ...getDefaultEnvironment(), ...env },
      stdio: ['pipe', 'pipe', 'ignore'],
      detached: !WINDOWS,
      windowsHide: true,
    });
    this.#child = child;
    const report = (error: unknown): void => this.onerror?.(error as Error);
    const buffer = new ReadBuffer();
    child.on('error', report);
    child.stdin.on('error', report);
    child.stdout.on('error', report).on('data', (chunk: Buffer) => {
      try {
        buffer.append(chunk);
        for (let message; (message = buffer.readMessage());) this.onmessage?.(message);
      } catch (error) {
        report(error);
      }
    });
    // A crashed server's children go now, before the group's id can be given to another process.
    child.on('exit', () => void this.close().catch(report));
    child.on('close', () => {
      this.#streamsClosed = true;
      this.onclose?.();
    });
    if (child.pid && !WINDOWS) {
      const watchdogArgs = ['-c', WATCHDOG, 'mcp-watchdog', String(child.pid)];
      this.#watchdog = spawn('/bin/sh', watchdogArgs, { stdio: ['pipe', 'ignore', 'ignore'], detached: true, env: {} });
      this.#watchdog.on('error', report);
    }
    await once(child, 'spawn');
  }

  send(message: JSONRPCMessage): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#child?.stdin?.write(serializeMessage(message), (error) => (error ? reject(error) : resolve()));
    });
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#stop().catch((error: unknown) => {
      this.#closing = undefined;
      throw error;
    }));
  }

  async #stop(): Promise<void> {
    const pid = this.#child?.pid;
    if (!pid) return;
    this.#child?.stdin?.end();
    if (!(await this.#gone(pid, this.#graceMs, this.#forced))) {
      signalTree(pid, 'SIGTERM');
      if (!(await this.#gone(pid, this.#graceMs, this.#forced))) {
        signalTree(pid, 'SIGKILL');
        if (!(await this.#gone(pid, KILL_WAIT_MS))) {
          throw new TansrSdkError(
            'mcp_close_failed',
            `Process group ${pid} or its output outlived SIGKILL. Close again.`,
          );
        }
      }
    }
    if (this.#watchdog?.kill('SIGKILL')) await once(this.#watchdog, 'close');
  }

  async #gone(pid: number, withinMs: number, forced?: AbortSignal): Promise<boolean> {
    const deadline = performance.now() + withinMs;
    while (!this.#streamsClosed || (!WINDOWS && signalGroup(pid, 0))) {
      if (forced?.aborted || performance.now() >= deadline) return false;
      await sleep(2);
    }
    return true;
  }
}

function signalTree(pid: number, signal: 'SIGTERM' | 'SIGKILL'): void {
  if (!WINDOWS) return void signalGroup(pid, signal);
  const args = ['/pid', String(pid), '/T', ...(signal === 'SIGKILL' ? ['/F'] : [])];
  // A failure shows as a tree that does not go.
  spawn('taskkill', args, { stdio: 'ignore', windowsHide: true }).on('error', () => {});
}

/** Whether the group still has a member. */
function signalGroup(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-pid, signal);
  } catch (error) {
    return systemCodeOf(error) !== 'ESRCH';
  }
}
