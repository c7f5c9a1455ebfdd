declare module 'cross-spawn';
