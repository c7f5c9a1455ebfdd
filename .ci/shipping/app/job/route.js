import { createHosts } from '@tansr/sdk/extensions';
import { job } from '../../job.mjs';

export async function POST() {
  const copies = globalThis.app.createHosts === createHosts ? 'one copy' : 'two copies';
  return new Response(`${await job(globalThis.app)} The library ran as ${copies}.`);
}
