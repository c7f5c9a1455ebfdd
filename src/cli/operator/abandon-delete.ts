import { print } from '../output.js';
import { asOperator, failUnless, type OperatorOptions } from './operator.js';

export function abandonDelete(sessionId: string, options: OperatorOptions): Promise<void> {
  return asOperator(options, async (operator) => {
    await operator.find([sessionId]);
    const abandoned = await operator.hosts.abandonDelete({ ...operator.authorized, all: operator.all, sessionId });
    // A host that was not named may still have the delete, and keep the session from opening.
    failUnless(operator.description.missing.every(({ part }) => part === 'store'));
    operator.noteMissing();
    print(options, { sessionId, abandoned }, () => [
      abandoned.length > 0
        ? `Withdrew the delete of "${sessionId}" from the ${abandoned.join(' and the ')}.`
        : `No delete of "${sessionId}" is pending.`,
    ]);
  });
}
