import { startControls } from "./controls.js";
import { startDescription } from "./describe.js";
import { startFlame } from "./flame.js";
import { showHeading } from "./heading.js";
import { startSearch } from "./search.js";
import { startTable } from "./table.js";
import { showTables } from "./tables.js";
import { startTimeline } from "./timeline.js";

showHeading();
showTables();
startControls();
startDescription();
startSearch();
startTable();
startTimeline();
startFlame();
