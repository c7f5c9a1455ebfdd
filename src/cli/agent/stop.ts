import { constants } from 'node:os';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** Turns signals and a closed output into one request to stop. Repeats change nothing: the cleanup is bounded. */
export class Stop {
  /** Offered each Ctrl-C first. It returns whether it has dealt with it. */
  onInterrupt: (() => boolean) | undefined;
  readonly #controller = new AbortController();
  #exitCode: number | undefined;

  constructor() {
    for (const name of SIGNALS) process.on(name, () => this.receive(name));
    process.stdout.on('error', () => this.#controller.abort());
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  /** As a shell would report the signal that came first, if one did. */
  get exitCode(): number | undefined {
    return this.#exitCode;
  }

  receive(name: NodeJS.Signals): void {
    if (name === 'SIGINT' && this.onInterrupt?.()) return;
    this.#exitCode ??= 128 + constants.signals[name];
    this.#controller.abort();
  }
}
