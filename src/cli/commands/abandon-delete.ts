import { TansrSdkError } from '../../errors.js';
import { intentIn } from '../../host/recorded.js';
import { coreOf } from '../../host/registry.js';
import type { LogOwner } from '../../journal/driver.js';
import { asOwner } from '../as-owner.js';
import { withData } from '../data.js';
import { select } from '../inventory.js';
import type { OperatorOptions } from '../operator.js';
import { print } from '../output.js';

export function abandonDelete(sessionId: string, options: OperatorOptions): Promise<void> {
  return withData(options, { create: false }, async (data) => {
    await select(data, options, [sessionId]);
    // Before any is withdrawn, so that a refusal changes nothing.
    for (const host of data.hosts) {
      if (!intentIn(await coreOf(host).journal.stat(sessionId))?.confirmed) continue;
      throw new TansrSdkError(
        'delete_pending',
        `The delete of "${sessionId}" has been confirmed, so it cannot be withdrawn.`,
      );
    }
    const abandoned: LogOwner[] = [];
    await asOwner(data, options, sessionId, async ({ hosts }, { endUserId, authorization }) => {
      for (const host of hosts) {
        if ((await host.abandonDelete({ sessionId, endUserId, authorization })).abandoned) abandoned.push(host.kind);
      }
    });
    print(options, { sessionId, abandoned }, () => [
      abandoned.length > 0
        ? `Withdrew the delete of "${sessionId}" from the ${abandoned.join(' and the ')}.`
        : `No delete of "${sessionId}" is pending.`,
    ]);
  });
}
