import { defineConfig } from "vite";

export default defineConfig({
  // Every URL is relative to the <base> of index.html, which the server sets to its --base-path.
  base: "./",
  build: {
    outDir: "../dist/web",
    emptyOutDir: true,
    modulePreload: { polyfill: false },
    license: { fileName: "licenses.txt" },
  },
});
