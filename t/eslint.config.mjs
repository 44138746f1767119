import js from '@eslint/js';
import globals from 'globals';

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.nodeBuiltin },
    rules: {
      eqeqeq: 'error',
      'no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreRestSiblings: true }],
      'no-var': 'error',
      'prefer-const': 'error',
      // Tests look for control characters on purpose.
      'no-control-regex': 'off',
    },
  },
  { files: ['**/dashboard/**'], languageOptions: { globals: globals.browser } },
];
