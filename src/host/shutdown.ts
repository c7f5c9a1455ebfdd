import { TansrSdkError } from '../errors.js';
import { Budget } from '../lifecycle/budget.js';
import type { SessionHost } from '../session/hosts.js';
import { coreOf } from './registry.js';

/** Closes and drains the host's sessions, awaits its deletes and disposes it; throws unless all of that completes. */
export async function shutdownOrThrow(host: SessionHost): Promise<void> {
  const core = coreOf(host);
  const budget = new Budget();
  const receipts = await Promise.all(
    core.state.beginClosing().map((holder) => holder.closeAsync({ flushStore: true })),
  );
  await budget.race('A delete', core.state.deletesEnded());
  if (receipts.some(({ status }) => status !== 'completed')) {
    throw new TansrSdkError('lifecycle_failed', 'A session did not complete. Call shutdown() for its receipt.');
  }
  await core.dispose();
}
