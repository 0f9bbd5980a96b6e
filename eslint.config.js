// The page joins its scripts into one, so each may use what another declares at its top level.
import { readFileSync, readdirSync } from "node:fs";
import js from "@eslint/js";
import { Linter } from "eslint";

const ASSETS = "ppl_topics/report/assets";
// Listed one by one, so that a mistyped variable cannot pass for the window's `name` or `top`.
const BROWSER = `addEventListener atob Blob devicePixelRatio document getComputedStyle history Image
  innerHeight innerWidth localStorage location matchMedia requestAnimationFrame ResizeObserver
  setTimeout URL XMLSerializer`.split(/\s+/);

function script(name) {
  const linter = new Linter();
  linter.verify(readFileSync(`${ASSETS}/${name}`, "utf8"), {});
  const scope = linter.getSourceCode()?.scopeManager.globalScope;
  return {
    name,
    declares: scope?.childScopes[0].variables.map((variable) => variable.name) ?? [],
    borrows: scope?.through.map((reference) => reference.identifier.name) ?? [],
  };
}

const scripts = readdirSync(ASSETS)
  .filter((name) => name.endsWith(".js"))
  .map(script);

export default scripts.map((own) => {
  const others = scripts.filter((each) => each !== own);
  const known = [...BROWSER, ...others.flatMap((each) => each.declares)];
  const lent = own.declares.filter((name) => others.some((each) => each.borrows.includes(name)));
  return {
    files: [`${ASSETS}/${own.name}`],
    languageOptions: {
      sourceType: "script",
      parserOptions: { ecmaFeatures: { impliedStrict: true } },
      globals: Object.fromEntries(known.map((name) => [name, "readonly"])),
    },
    rules: {
      ...js.configs.recommended.rules,
      "no-unused-vars": ["error", { varsIgnorePattern: `^(${lent.join("|")})$` }],
      "no-control-regex": "off", // control characters are taken out of names and saved files
      "no-sequences": ["error", { allowInParentheses: false }],
      eqeqeq: "error",
      // Users' text must stay text.
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property })),
      ],
    },
  };
});
