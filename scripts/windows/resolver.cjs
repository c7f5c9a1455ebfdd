// In place of the native part of jest's resolver, whose Windows build an install on Linux lacks. That part is a port of
// enhanced-resolve, and takes the same options.
const { create } = require('enhanced-resolve');

exports.ResolverFactory = class ResolverFactory {
  constructor(options) {
    const given = Object.entries(options).filter(([, value]) => value !== undefined);
    this.resolve = create.sync(Object.fromEntries(given));
  }

  cloneWithOptions(options) {
    return new ResolverFactory(options);
  }

  clearCache() {}

  async async(directory, specifier) {
    return this.sync(directory, specifier);
  }

  sync(directory, specifier) {
    try {
      return { path: this.resolve(directory, specifier) };
    } catch (error) {
      return { error: error.message };
    }
  }
};
