import { createReadStream } from 'node:fs';
import { fileError } from '../exit.js';
import { count, print, table, withProgress } from '../output.js';
import { asOperator, failUnless, withoutBackend, type Operator, type OperatorOptions } from './operator.js';

export function importSessions(file: string, options: OperatorOptions): Promise<void> {
  const { endUser: endUserId } = options;
  const work = async ({ hosts, authorized, all }: Operator): Promise<void> => {
    // With `all`, sessions keep the owners that they were exported with.
    const request = { ...authorized, endUserId, all: all && endUserId === undefined, source: chunksOf(file) };
    const result = await withProgress('Importing', (onProgress) => hosts.import({ ...request, onProgress }));
    const { imported, unchanged, erased } = result;
    failUnless(erased.length === 0);
    print(options, result, () => [
      ...table([
        ...imported.map((id) => [id, 'imported']),
        ...unchanged.map((id) => [id, 'unchanged']),
        ...erased.map((id) => [id, 'left out', 'erased here, or redacted since the file was made']),
      ]),
      `Imported ${count(imported.length, 'session')}; ${unchanged.length} unchanged, ${erased.length} left out.`,
    ]);
  };
  return asOperator(withoutBackend(options), work, { create: true });
}

async function* chunksOf(file: string): AsyncGenerator<Buffer> {
  try {
    yield* file === '-' ? process.stdin : createReadStream(file);
  } catch (error) {
    throw fileError(error, `${file} could not be read`, 'Check the path.');
  }
}
