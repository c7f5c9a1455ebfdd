// Next.js compiles this apart from the routes, so the handle is made by one copy of the library and used by another.
export async function register() {
  if (process.env.NEXT_RUNTIME === 'nodejs') globalThis.app = (await import('./job.mjs')).startApp();
}
