/** `baseUrl` without a trailing slash, query or fragment, ready for a route to be added. With no path it gets `/v1`. */
export function endpointUrl(baseUrl: string): string {
  const { origin, pathname } = new URL(baseUrl);
  let end = pathname.length;
  while (pathname[end - 1] === '/') end -= 1;
  return origin + (pathname.slice(0, end) || '/v1');
}
