import { TansrSdkError } from '@tansr/sdk';
import { createHosts } from '@tansr/sdk/extensions';
import { scriptedModel } from '@tansr/sdk/testing';

export * as postgres from '@tansr/sdk/postgres';
export * as serve from '@tansr/sdk/serve';

export const open = () => createHosts({ directory: 'data' }).open({ session: { client: scriptedModel(['Hello.']) } });
// @ts-expect-error The types are real, and not `any`.
export const wrong = () => createHosts({ directory: 7 });

void import('@tansr/sdk').then((imported) =>
  console.log(imported.TansrSdkError === TansrSdkError ? 'One copy.' : 'Two.'),
);
