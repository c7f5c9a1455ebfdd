import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import type { Readable } from 'node:stream';
import { fileError } from '../exit.js';
import { count, print, table, withProgress } from '../output.js';
import { asOperator, failUnless, withoutBackend, type Operator, type OperatorOptions } from './operator.js';

export async function importSessions(file: string, options: OperatorOptions): Promise<void> {
  const { endUser: endUserId } = options;
  const source = file === '-' ? process.stdin : await openFile(file);
  const work = async ({ hosts, authorized, all }: Operator): Promise<void> => {
    // With `all`, sessions keep the owners that they were exported with.
    const request = { ...authorized, endUserId, all: all && endUserId === undefined, source };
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
  await asOperator(withoutBackend(options), work, { create: true });
}

async function openFile(file: string): Promise<Readable> {
  try {
    const stream = createReadStream(file);
    // The first read too, which is where a directory fails.
    await once(stream, 'readable');
    return stream;
  } catch (error) {
    throw fileError(error, `${file} could not be read`, 'Check the path.');
  }
}
