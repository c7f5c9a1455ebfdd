/** `path` below `baseUrl`. A `baseUrl` with no path gets `/v1`. */
export function endpointUrl(baseUrl: string, path: string): string {
  const url = new URL(baseUrl);
  url.pathname = `${url.pathname.replace(/\/+$/, '') || '/v1'}/${path}`;
  url.hash = '';
  return url.href;
}
