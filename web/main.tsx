import "./styles/base.css";
import "./styles/controls.css";
import { render } from "preact";

render(<h1>Muster</h1>, document.body);
