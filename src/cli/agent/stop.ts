import { once } from 'node:events';
import { constants } from 'node:os';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** Turns signals and a closed output into one request to stop. A second Ctrl-C or SIGTERM forces it. */
export class Stop {
  /** Offered each Ctrl-C first. It returns whether it has dealt with it. */
  onInterrupt: (() => boolean) | undefined;
  readonly #controller = new AbortController();
  readonly #force = new AbortController();
  #exitCode: number | undefined;

  constructor() {
    for (const name of SIGNALS) process.on(name, () => this.receive(name));
    process.stdout.on('error', () => this.#controller.abort());
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  /** Aborts when the user will wait no longer. */
  get forced(): AbortSignal {
    return this.#force.signal;
  }

  /** As a shell would report the signal that came first, if one did. */
  get exitCode(): number | undefined {
    return this.#exitCode;
  }

  async requested(): Promise<void> {
    if (!this.signal.aborted) await once(this.signal, 'abort');
  }

  receive(name: NodeJS.Signals): void {
    if (name === 'SIGINT' && this.onInterrupt?.()) return;
    // One closed terminal may send SIGHUP twice: through its shell, and through the kernel.
    if (this.#exitCode !== undefined && name !== 'SIGHUP') this.#force.abort();
    this.#exitCode ??= 128 + constants.signals[name];
    this.#controller.abort();
  }
}
