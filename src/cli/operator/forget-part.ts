import { print } from '../output.js';
import { confirm, mustAsk, type ConfirmOptions } from './confirm.js';
import { asOperator, failUnless, type OperatorOptions, type Part } from './operator.js';

export function forgetPart(part: Part, options: OperatorOptions & ConfirmOptions): Promise<void> {
  const isAsking = mustAsk(options);
  return asOperator(options, async (operator) => {
    operator.refuseNarrowerScope();
    const places = operator.description.missing.flatMap((one) => (one.part === part && one.location) || []);
    if (isAsking) {
      const where = places.length > 0 ? ` at ${places.join(' and ')}` : '';
      await confirm(`let erasures count as complete without the ${part}${where}, whatever it still holds`);
    }
    const forgotten = await operator.hosts.forgetPart({ ...operator.authorized, part });
    failUnless(forgotten.length > 0);
    print(options, { forgotten }, () =>
      forgotten.length > 0
        ? forgotten.map(({ location }) => `Forgot the ${part}${location === undefined ? '' : ` at ${location}`}.`)
        : [`No ${part} is missing, so nothing was forgotten.`],
    );
  });
}
