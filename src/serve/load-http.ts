import type { getRequestListener } from '@hono/node-server';
import type { Hono } from 'hono';
import { lazyImport } from '../input/lazy-import.js';

export interface HttpModules {
  readonly Hono: typeof Hono;
  readonly getRequestListener: typeof getRequestListener;
  /** What a route gives when it has written the response itself. */
  readonly RESPONSE_ALREADY_SENT: Response;
}

const loadHono = lazyImport(() => import('hono'), 'hono');
const loadAdapter = lazyImport(() => import('@hono/node-server'), '@hono/node-server');
const loadResponse = lazyImport(() => import('@hono/node-server/utils/response'), '@hono/node-server/utils/response');

/** One after another, so that each finds the descriptors that it has counted. */
export async function loadHttp(): Promise<HttpModules> {
  return { ...(await loadHono()), ...(await loadAdapter()), ...(await loadResponse()) };
}
