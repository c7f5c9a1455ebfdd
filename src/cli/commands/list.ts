import { withData } from '../data.js';
import { inventory, type HeldSession } from '../inventory.js';
import type { OperatorOptions } from '../operator.js';
import { print, size, table } from '../output.js';

export interface ListOptions extends OperatorOptions {
  readonly state?: HeldSession['state'];
}

export function list(options: ListOptions): Promise<void> {
  return withData(options, { create: false }, async (data) => {
    const sessions = (await inventory(data, options)).filter(({ state }) => state === (options.state ?? state));
    print(options, sessions, () => {
      if (sessions.length === 0) return ['No sessions.'];
      return table([['SESSION', 'END USER', 'STATE', 'LAST USED', 'SIZE', 'HELD IN'], ...sessions.map(toRow)]);
    });
  });
}

function toRow({ sessionId, endUserId, state, lastUsedAt, sizeBytes, heldIn }: HeldSession): string[] {
  return [sessionId, endUserId ?? '-', state, `${lastUsedAt.slice(0, 19)}Z`, size(sizeBytes), heldIn.join(',')];
}
