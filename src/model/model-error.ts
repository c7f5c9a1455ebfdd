import { knownAcrossCopies, TansrSdkError } from '../errors.js';
import type { ModelErrorEvent } from './client.js';

const REFUSALS = new Set(['invalid_request', 'context_length_exceeded', 'content_filtered']);

/** A failed model request. Its `code` is always `model_error`; `docs/reference/models.md` lists the kinds. */
export class ModelError extends TansrSdkError {
  readonly kind: string;
  /** The HTTP status, if there was one. */
  readonly status: number | undefined;
  /** Whether it was refused for what it held, so that the same request would fail again and another might not. */
  readonly refused: boolean;

  constructor(failure: Pick<ModelErrorEvent, 'kind' | 'message' | 'status'>, options?: { cause?: unknown }) {
    super('model_error', failure.message, options);
    this.kind = failure.kind;
    this.status = failure.status;
    this.refused = REFUSALS.has(failure.kind);
  }

  static {
    knownAcrossCopies(this, 'model error');
  }
}
