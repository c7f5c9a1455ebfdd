import type { Readable } from 'node:stream';
import { TansrSdkError } from '../errors.js';
import { exposeHost, type Host } from '../host/host.js';
import {
  addressRules,
  everyoneRules,
  hostRules,
  mediumRule,
  type Everyone,
  type SessionAddress,
} from '../host/options.js';
import { Parts } from '../host/parts.js';
import { checkOptions, invalidOption, isRecord, required, rule, shape, type Rules } from '../input/options.js';
import { corrupted, sessionNotFound } from '../journal/faults.js';
import { Archive, type ArchiveHostOptions } from './archive.js';
import { isRecorded, readArtifact } from './artifacts.js';
import { exportSessions, type ExportRequest } from './portable/export.js';
import { importSessions, type ImportRequest, type ImportResult } from './portable/import.js';
import { quotaOf } from './portable/store-session.js';
import { quotaRules } from './quota.js';
import { pageRules, readPage, type ArchivePage, type PageRequest } from './read-page.js';
import type { Attachment } from './record.js';
import { verify, type ArchiveVerification } from './verify.js';

export type ArchiveAddress = SessionAddress & Everyone;

export interface ArtifactRequest extends SessionAddress, Everyone {
  /** One of a record's `attachments`, or its `sha256`. */
  readonly artifact: Attachment | string;
}

/** Keeps every turn of its sessions, sealed and append-only, including what compaction drops. */
export interface ArchiveHost extends Host {
  readArchiveRecords(request: ArchiveAddress & PageRequest): Promise<ArchivePage>;
  /** The artifact's bytes, checked by length and SHA-256. */
  readArchiveArtifact(request: ArtifactRequest): Promise<Buffer>;
  /** Resolves once every turn that has ended on this host is durable in the archive. */
  flushArchive(request: SessionAddress): Promise<void>;
  /** Damage is reported in the result, not thrown. */
  verifyArchive(request: ArchiveAddress): Promise<ArchiveVerification>;
  /** A plain, decrypted tar, once that is authorized. Read it to its end or destroy it; a later error destroys it. */
  exportArchive(request?: ExportRequest): Promise<Readable>;
  /** Checks the whole export before it stores any of it. When it resolves, the sessions are durable. */
  importArchive(request: ImportRequest): Promise<ImportResult>;
}

const optionRules: Rules<ArchiveHostOptions> = { ...hostRules, archive: mediumRule({}), quota: shape(quotaRules) };
const readRules: Rules<ArchiveAddress> = { ...addressRules, ...everyoneRules };
const artifactRule = rule("one of a record's attachments, or its sha256", (value) => {
  const sha256 = isRecord(value) ? value.sha256 : value;
  return typeof sha256 === 'string' && /^[\da-f]{64}$/.test(sha256);
});

/** Touches nothing until its first operation. It borrows `store`, and owns only its own handles. */
export function createNodeArchiveHost(options: ArchiveHostOptions): ArchiveHost {
  checkOptions('createNodeArchiveHost', options, optionRules);
  const archive = new Archive(options);
  const { core } = archive;
  quotaOf.set(core, archive.quota);

  const host: ArchiveHost = exposeHost<Omit<ArchiveHost, keyof Host>>(core, {
    async readArchiveRecords(request) {
      checkOptions('readArchiveRecords', request, { ...readRules, ...pageRules });
      if ((request.afterSequence ?? undefined) !== undefined && request.beforeSequence !== undefined) {
        throw invalidOption('readArchiveRecords', 'takes afterSequence or beforeSequence, not both');
      }
      return archive.read('readArchiveRecords', request, (log) => readPage(log, request));
    },

    async readArchiveArtifact(request) {
      checkOptions('readArchiveArtifact', request, { ...readRules, artifact: required(artifactRule) });
      const artifact = typeof request.artifact === 'string' ? { sha256: request.artifact } : request.artifact;
      return archive.read('readArchiveArtifact', request, async (log) => {
        const bytes = await readArtifact(log, artifact);
        if (bytes) return bytes;
        if (await isRecorded(log, artifact.sha256))
          throw corrupted('archive', `artifact ${artifact.sha256} is missing or changed`);
        throw new TansrSdkError(
          'artifact_not_found',
          "The session has no such artifact. Pass one of its records' attachments.",
        );
      });
    },

    async flushArchive(request) {
      checkOptions('flushArchive', request, addressRules);
      await core.operate('flushArchive', async () => {
        if (!(await core.inspect('read', request))?.exists) throw sessionNotFound();
        await archive.flush(request.sessionId);
      });
    },

    async verifyArchive(request) {
      checkOptions('verifyArchive', request, readRules);
      return core.operate('verifyArchive', (signal) => verify(() => archive.openReader(request), signal));
    },

    exportArchive: (request) => exportSessions(new Parts([host], 'exportArchive'), 'exportArchive', request),
    importArchive: (request) => importSessions(new Parts([host], 'importArchive'), 'importArchive', request),
  });
  return host;
}
