import "./styles/base.css";
import "./styles/controls.css";
import "./styles/layout.css";
import { render } from "preact";
import { LocationProvider } from "preact-iso/router";
import { App } from "./app.js";
import { takeSignInCode } from "./data/session.js";

const code = takeSignInCode();

render(
  <LocationProvider>
    <App code={code} />
  </LocationProvider>,
  document.body,
);
