import { count, print } from '../output.js';
import { asOperator, withoutBackend, type OperatorOptions } from './operator.js';

export interface RepairOptions extends OperatorOptions {
  readonly as?: string;
}

export function repair(id: string, options: RepairOptions): Promise<void> {
  return asOperator(withoutBackend(options), async (operator) => {
    const { hosts, authorized, all } = operator;
    await operator.find([id]);
    const result = await hosts.repair({ ...authorized, all, sessionId: id, as: options.as });
    operator.noteMissing();
    print(options, result, () => [
      result.repaired
        ? `Saved ${count(result.messages, 'message')} from the ${result.source} as "${result.sessionId}". "${id}" is as it was.`
        : `"${id}" is intact. Nothing was changed.`,
    ]);
  });
}
