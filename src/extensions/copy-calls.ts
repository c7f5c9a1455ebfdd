import type { Parts } from '../host/parts.js';
import { copy, type CopyOptions, type CopyResult } from '../operations/copy/copy.js';
import type { HostGroup } from '../session/hosts.js';

export type { CopyOptions, CopyResult };

export interface CopyCalls {
  /**
   * Backs up, restores, moves or encrypts: brings another handle up to date with this one, which may be in use. It
   * carries erasures, redactions and holds over, and overwrites nothing that is newer or different there.
   */
  copyTo(other: HostGroup, options?: CopyOptions): Promise<CopyResult>;
}

export function copyCalls(parts: Parts): CopyCalls {
  return { copyTo: (other, options) => copy(parts, other, options) };
}
