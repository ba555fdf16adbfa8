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
    // wasmc/bundle/linker.py joins the declarations of these modules into one script.
    files: ["runtime_js/**/*.js"],
    rules: {
      "no-restricted-syntax": [
        "error",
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
