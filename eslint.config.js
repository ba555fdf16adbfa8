import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/dist/", "**/build/", "**/.*/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: { ...globals.browser, ...globals.node } },
    rules: { eqeqeq: ["error", "always", { null: "ignore" }], "no-var": "error", "prefer-const": "error" },
  },
  {
    // wasmc/bundle/linker.py joins and shrinks these modules without parsing them.
    files: ["runtime_js/**/*.js"],
    rules: {
      "no-restricted-syntax": [
        "error",
        { selector: "TemplateLiteral TemplateLiteral", message: "The minifier cannot nest templates." },
        {
          selector: "ImportDefaultSpecifier, ImportNamespaceSpecifier, ExportDefaultDeclaration",
          message: "The linker knows only named imports and exports.",
        },
        {
          selector: "Program > :not(ImportDeclaration, ExportNamedDeclaration, FunctionDeclaration, ClassDeclaration, VariableDeclaration[kind='const'])",
          message: "The linker keeps only declarations.",
        },
      ],
    },
  },
];
