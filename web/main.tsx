import "./styles/base.css";
import "./styles/controls.css";
import "./styles/layout.css";
import { render } from "preact";
import { LocationProvider } from "preact-iso/router";
import { App } from "./app.js";
import { ignoreDoubleClicks } from "./data/double-clicks.js";
import { takeSignInCode } from "./data/session.js";
import { takeProviderAnswer } from "./data/single-sign-on.js";

// The router handles only relative links, which are those to pages. Any other is left to the browser.
const RELATIVE = /^(?!https?:)/;

const arrival = takeSignInCode() ?? takeProviderAnswer();
ignoreDoubleClicks();

render(
  <LocationProvider scope={RELATIVE}>
    <App arrival={arrival} />
  </LocationProvider>,
  document.body,
);
