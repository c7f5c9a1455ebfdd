// A plain build needs no configuration. This is the line that docs/guides/bundling.md gives for a standalone one.
const standalone = {
  output: 'standalone',
  outputFileTracingIncludes: { '/*': ['node_modules/{fs-native-extensions,require-addon,which-runtime,bare-*}/**'] },
};

export default process.env.STANDALONE ? standalone : {};
