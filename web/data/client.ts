import { connectBrowser } from "../../client/browser.js";

export const client = connectBrowser(document.baseURI);
