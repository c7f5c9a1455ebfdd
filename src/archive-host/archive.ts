import { HostCore } from '../host/core.js';
import type { Everyone, HostMedium, HostOptions, SessionAddress } from '../host/options.js';
import { sessionNotFound } from '../journal/faults.js';
import type { LogReader } from '../journal/log-reader.js';
import type { LogWriter } from '../journal/log-writer.js';
import type { HostLink, JoiningSession } from '../session/host-link.js';
import { Quota, type QuotaOptions } from './quota.js';
import { Recorder } from './recorder.js';
import { recall } from './text/recall.js';
import { refuseUnfinishedImport } from './unfinished-import.js';
import { problemsOf } from './verify.js';

export interface ArchiveHostOptions extends HostOptions {
  readonly archive: HostMedium;
  readonly quota?: QuotaOptions;
}

/** The inside of an archive host: the shared core, and a recorder for each session that is open on it. */
export class Archive {
  readonly core: HostCore;
  readonly quota: Quota | undefined;
  readonly #recorders = new Map<string, Recorder>();

  constructor(options: ArchiveHostOptions) {
    this.core = new HostCore('archive', options, options.archive, {
      join: (log, session) => this.#join(log, session),
      settled: (sessionId) => this.settled(sessionId),
      verify: problemsOf,
    });
    this.quota = options.quota && new Quota(this.core.journal, options.quota);
  }

  /** Authorized, and with every turn that has ended on this host. The caller closes it. */
  async openReader(request: SessionAddress & Everyone): Promise<LogReader> {
    await this.settled(request.sessionId);
    return (await this.core.openReader(request)) ?? Promise.reject(sessionNotFound());
  }

  read<T>(call: string, request: SessionAddress & Everyone, read: (log: LogReader) => Promise<T>): Promise<T> {
    return this.core.operate(call, async () => {
      const log = await this.openReader(request);
      try {
        return await read(log);
      } finally {
        log.close();
      }
    });
  }

  /** Waits for the writes of the turns that have ended on this host, however they go. */
  async settled(sessionId: string): Promise<void> {
    await this.#recorders.get(sessionId)?.writes.settled();
  }

  /** Rejects if a turn that has ended on this host cannot be made durable. */
  async flush(sessionId: string): Promise<void> {
    await this.#recorders.get(sessionId)?.writes.flush();
  }

  async #join(log: LogWriter, session: JoiningSession): Promise<HostLink> {
    const { sessionId, identity } = session;
    refuseUnfinishedImport(log);
    const recorder = await Recorder.join(log, session);
    const quota = this.quota;
    quota?.count(sessionId, identity);
    this.#recorders.set(sessionId, recorder);
    return {
      admitTurn: quota && (() => recorder.writes.settled().then(() => quota.admit(sessionId, identity))),
      turnEnded: (history, state, usage) => recorder.turnEnded(history, state, usage),
      rewritten: (history) => recorder.rewritten(history),
      rewound: (history) => recorder.rewound(history),
      flush: () => recorder.writes.flush(),
      recall: (query, found) =>
        recorder.writes.settled().then(() => log.read((reader) => recall(reader, query, found))),
      leave: () => {
        recorder.leave();
        this.#recorders.delete(sessionId);
      },
    };
  }
}
