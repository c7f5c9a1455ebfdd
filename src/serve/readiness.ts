import { Budget } from '../lifecycle/budget.js';
import type { Settings } from './options.js';

export type Readiness = 'ready' | 'not_ready' | 'draining';

const CHECK_MS = 2000;

/** Anyone may ask, so probes that overlap share one call of the app's check. */
export function createReadinessProbe(
  isDraining: () => boolean,
  { isReady = () => true }: Settings,
  report: (error: unknown) => void,
): () => Promise<Readiness> {
  let checking: Promise<boolean> | undefined;
  const check = async (): Promise<boolean> => {
    try {
      return Boolean(await new Budget({ timeoutMs: CHECK_MS }).race('startServer.isReady', isReady()));
    } catch (error) {
      report(error);
      return false;
    }
  };
  return async () => {
    const passes = !isDraining() && (await (checking ??= check().finally(() => (checking = undefined))));
    return isDraining() ? 'draining' : passes ? 'ready' : 'not_ready';
  };
}
