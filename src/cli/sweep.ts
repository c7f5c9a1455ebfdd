import type { Data } from './data.js';

export async function sweep({ storeJournal }: Data): Promise<number> {
  return (await storeJournal?.sweep()) ?? 0;
}
