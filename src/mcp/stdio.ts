import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import type { Socket } from 'node:net';
import type { JSONRPCMessage, Transport } from '@modelcontextprotocol/client';
import { TansrSdkError } from '../errors.js';
import { MAX_VALUE_BYTES } from '../input/json.js';
import { Budget } from '../lifecycle/budget.js';
import type { StdioServer } from './options.js';
import { HAS_GROUPS, ProcessTree } from './process-tree.js';
import { sdk } from './sdk.js';

const KILL_WAIT_MS = 5000;
const LONGEST_POLL_MS = 50;
const CANNOT_TELL = 'may have children, but the list of processes cannot be read. Free some file descriptors';
const STDERR_TAIL_BYTES = 4096;
/** More than this on stderr is a loop, not a log. */
const FLOOD = { bytes: 64 * 2 ** 20, withinMs: 10_000 };

/** Runs a server in a process group of its own. `close` resolves only when its tree and its streams are gone. */
export class StdioTransport implements Transport {
  onclose?: Transport['onclose'];
  onerror?: Transport['onerror'];
  onmessage?: Transport['onmessage'];
  /** Why the server is no longer there, in words that hold nothing of its output. */
  fate: string | undefined;
  /** The end of its stderr, which may hold anything. */
  stderrTail: Buffer = Buffer.alloc(0);
  readonly #server: StdioServer;
  readonly #graceMs: number;
  readonly #forced: AbortSignal;
  #running: { child: ChildProcessWithoutNullStreams; tree: ProcessTree; streamsClosed: Promise<unknown> } | undefined;
  #closing: Promise<void> | undefined;

  constructor(server: StdioServer, graceMs: number, forced: AbortSignal) {
    this.#server = server;
    this.#graceMs = graceMs;
    this.#forced = forced;
  }

  async start(): Promise<void> {
    const { command, args = [], cwd, env } = this.#server;
    const options = { cwd, env: { ...sdk.getDefaultEnvironment(), ...env }, detached: HAS_GROUPS, windowsHide: true };
    // On Windows it finds `npx.cmd` and quotes for it; elsewhere it is Node's own.
    const child = sdk.crossSpawn(command, args, options);
    if (child.pid) {
      for (const emitter of [child, child.stdin, child.stdout, child.stderr]) emitter.on('error', this.#report);
      const streamsClosed = new Promise((resolve) => child.on('close', resolve)).then(() => this.onclose?.());
      this.#running = { child, tree: new ProcessTree(child, this.#report), streamsClosed };
      this.#readMessages(child);
      this.#watchStderr(child);
      child.on('exit', (code, signal) => {
        this.fate ??= signal ? `it was ended by ${signal}` : `it exited with code ${code}`;
        // A crashed server's children go now, before the group's id can be given to another process.
        // If that fails its streams stay open, and the calls under way must not wait for them.
        this.close().catch(() => this.onclose?.());
      });
    } else if (cwd !== undefined && !existsSync(cwd)) {
      this.fate = 'its cwd does not exist'; // Node says ENOENT, as for a missing command.
    }
    await once(child, 'spawn');
  }

  /** A write fails only where the server is going, and its exit then says more than the write's error. */
  async send(message: JSONRPCMessage): Promise<void> {
    this.#running?.child.stdin.write(sdk.serializeMessage(message));
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#stop().catch((error: unknown) => {
      this.#closing = undefined;
      throw error;
    }));
  }

  /** A call may have started processes. */
  noteCall(): void {
    this.#running?.tree.surveySoon();
  }

  readonly #report = (error: unknown): void => this.onerror?.(error as Error);

  #readMessages(child: ChildProcessWithoutNullStreams): void {
    const buffer = new sdk.ReadBuffer({ maxBufferSize: 2 * MAX_VALUE_BYTES });
    child.stdout.on('data', (chunk: Buffer) => {
      try {
        buffer.append(chunk);
      } catch {
        return this.#kill('it sent a message of more than 64 MiB');
      }
      for (;;) {
        try {
          const message = buffer.readMessage();
          if (!message) return;
          this.onmessage?.(message);
        } catch (error) {
          this.#report(error); // A line that is no message must not hold up those after it.
        }
      }
    });
  }

  #watchStderr(child: ChildProcessWithoutNullStreams): void {
    let window = { startedAt: performance.now(), bytes: 0 };
    child.stderr.on('data', (chunk: Buffer) => {
      this.stderrTail = Buffer.concat([this.stderrTail, chunk.subarray(-STDERR_TAIL_BYTES)]).subarray(
        -STDERR_TAIL_BYTES,
      );
      if (performance.now() - window.startedAt > FLOOD.withinMs) window = { startedAt: performance.now(), bytes: 0 };
      window.bytes += chunk.length;
      if (window.bytes > FLOOD.bytes) this.#kill('it flooded stderr with more than 64 MiB in 10 s');
    });
  }

  #kill(fate: string): void {
    this.fate ??= fate;
    this.#running?.child.stdout.destroy();
    this.#running?.tree.signal('SIGKILL');
  }

  async #stop(): Promise<void> {
    if (!this.#running) return;
    const { child, tree, streamsClosed } = this.#running;
    const isGoneWithin = async (budget: Budget): Promise<boolean> =>
      (await budget.wait(streamsClosed)) === 'settled' && holdsWithin(budget, () => tree.isGone());
    const grace = (): Budget => new Budget({ timeoutMs: this.#graceMs, signal: this.#forced });
    const fail = (problem: string): TansrSdkError => {
      // What is left is beyond our reach, and must not keep the app from exiting.
      tree.unref();
      for (const stream of [child.stdin, child.stdout, child.stderr]) (stream as Socket).unref();
      return new TansrSdkError('mcp_close_failed', `MCP server process ${child.pid} ${problem}, and close again.`);
    };

    tree.isEnding = true;
    // Before EOF: once the server has gone, nothing says which processes were its children.
    const isSurveyed = await holdsWithin(grace(), () => tree.survey());
    if (!isSurveyed && tree.isRootAlive && !this.#forced.aborted) throw fail(CANNOT_TELL);

    child.stdin.end();
    let isGone = await isGoneWithin(grace());
    if (!isGone) tree.signal('SIGTERM');
    isGone ||= await isGoneWithin(grace());
    if (!isGone) tree.signal('SIGKILL');
    isGone ||= await isGoneWithin(new Budget({ timeoutMs: KILL_WAIT_MS }));
    if (!isGone && !tree.isGone()) throw fail(tree.survey() ? 'or a child has outlived SIGKILL. End it' : CANNOT_TELL);
    await tree.release();
    if (!isGone) throw fail('has left a daemon that still holds its output. End it');
  }
}

async function holdsWithin(budget: Budget, condition: () => boolean): Promise<boolean> {
  for (let pollMs = 1; !condition(); pollMs = Math.min(pollMs * 2, LONGEST_POLL_MS)) {
    if (budget.spent) return false;
    await budget.sleep(pollMs);
  }
  return true;
}
