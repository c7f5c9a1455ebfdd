import type { Histogram, MeterProvider, Span, SpanStatusCode, TracerProvider } from '@opentelemetry/api';
import { TansrSdkError } from '../errors.js';

export type Observed = 'turn' | 'commit' | 'drain' | 'delete';

/** What an app has registered through `@opentelemetry/api`. */
interface Providers {
  readonly trace?: TracerProvider;
  readonly metrics?: MeterProvider;
}

/** Where every 1.x copy of the API keeps them. Looking here spares each app the import, and finds the app's own copy. */
const PROVIDERS = Symbol.for('opentelemetry.js.api.1');
const LIBRARY = '@tansr/sdk';
const ERROR: SpanStatusCode.ERROR = 2;
const FAILURES = ['model_error', 'failed', 'timeout'];
const BUCKETS_SECONDS = [0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600];

const histograms = new WeakMap<MeterProvider, Histogram>();

/**
 * Runs `work` in the span `tansr.<operation>`, and times it. Only the outcome's word or the error's code is reported:
 * messages and ids may name a person. Where nobody listens, this is the call of `work` and nothing else.
 */
export function observe<T>(
  operation: Observed,
  work: () => Promise<T>,
  outcomeOf: (result: T) => string = () => 'completed',
): Promise<T> {
  const { trace, metrics } = (globalThis as { [PROVIDERS]?: Providers })[PROVIDERS] ?? {};
  if (!trace && !metrics) return work();

  const timed = async (span?: Span): Promise<T> => {
    const startedAt = performance.now();
    let outcome = 'failed';
    let errorType: string | undefined;
    try {
      const result = await work();
      outcome = outcomeOf(result);
      if (FAILURES.includes(outcome)) errorType = outcome;
      return result;
    } catch (error) {
      errorType = error instanceof TansrSdkError ? error.code : '_OTHER';
      throw error;
    } finally {
      const attributes = {
        'tansr.operation': operation,
        'tansr.outcome': outcome,
        ...(errorType && { 'error.type': errorType }),
      };
      if (errorType) span?.setStatus({ code: ERROR });
      span?.setAttributes(attributes).end();
      if (metrics) histogramOf(metrics).record((performance.now() - startedAt) / 1000, attributes);
    }
  };
  return trace ? trace.getTracer(LIBRARY).startActiveSpan(`tansr.${operation}`, timed) : timed();
}

function histogramOf(provider: MeterProvider): Histogram {
  const histogram =
    histograms.get(provider) ??
    provider.getMeter(LIBRARY).createHistogram('tansr.operation.duration', {
      description: 'How long turns, commits, drains and deletes take.',
      unit: 's',
      advice: { explicitBucketBoundaries: BUCKETS_SECONDS },
    });
  histograms.set(provider, histogram);
  return histogram;
}
